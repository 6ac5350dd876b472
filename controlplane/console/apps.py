from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "controlplane.console"

    def ready(self) -> None:
        from django.contrib.auth.signals import user_logged_in

        from controlplane.console import accounts, audit, findings, report
        from controlplane.engine import registry as engine

        engine.register(on_start=audit.forget_old, on_resync=audit.forget_old)
        findings.reporters.append(report.report)
        user_logged_in.connect(accounts.record_login)
