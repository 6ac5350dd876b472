from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirrors", "0002_default_policy"),
    ]

    operations = [
        migrations.AddField(
            model_name="fanout",
            name="basis",
            field=models.CharField(default="", max_length=32),
        ),
        migrations.AddField(
            model_name="fanout",
            name="namespaces_seen",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="mirror",
            name="plain",
            field=models.BooleanField(default=False),
        ),
    ]
