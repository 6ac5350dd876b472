"""The clusters that mirrorplane works on, their connections and their namespaces."""
