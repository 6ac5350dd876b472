import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0003_stalls"),
    ]

    operations = [
        migrations.CreateModel(
            name="WatcherReplica",
            fields=[
                ("slot", models.PositiveSmallIntegerField(primary_key=True, serialize=False)),
                ("name", models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name="watchstatus",
            name="cluster",
            field=models.CharField(db_default="hub", db_index=True, default="hub", max_length=63),
        ),
        migrations.CreateModel(
            name="ClusterLease",
            fields=[
                ("cluster", models.CharField(max_length=63, primary_key=True, serialize=False)),
                ("retry_now", models.BooleanField(db_index=True, default=False)),
                (
                    "watcher",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="leases", to="engine.watcherreplica"
                    ),
                ),
            ],
        ),
    ]
