from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirrors", "0013_awaits_restore"),
    ]

    operations = [
        migrations.AddField(
            model_name="attacher",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="catalog",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="deletionhold",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="fanout",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="fanout",
            name="source_version",
            field=models.CharField(db_default="", default="", max_length=64),
        ),
        migrations.AddField(
            model_name="kind",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="rotation",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="source",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        migrations.AddField(
            model_name="source",
            name="cluster_count",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="workload",
            name="background",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
    ]
