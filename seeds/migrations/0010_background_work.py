from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("seeds", "0009_discovery"),
    ]

    operations = [
        migrations.AddField(
            model_name="controllerdeployment",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="controllerinstallation",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="controllerregistration",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="discovery",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="managedseed",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="seed",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
    ]
