import pytest

from seeds.rules.redacting import redacted


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ('bad: a<b"c', "bad: [redacted]"),
        (r'bad: "a<b\"c"', 'bad: "[redacted]"'),
        (r'bad: "a\u003cb\"c"', 'bad: "[redacted]"'),
        ("bad: YTxiImM=", "bad: [redacted]"),
        ("line 2: second-line", "line 2: [redacted]"),
        ("'hunter2-hunter2' is too short", "'[value of users[0].password]' is too short"),
        ("the level info is unknown", "the level info is unknown"),
    ],
)
def test_a_message_loses_the_values_that_it_quotes(message, shown):
    values = {"users": [{"password": "hunter2-hunter2"}], "level": "info"}
    assert redacted(message, ['a<b"c', "first-line\nsecond-line\n", ""], values) == shown
