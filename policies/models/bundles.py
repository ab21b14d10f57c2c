"""The signed bundles that hosts fetch."""

from django.db import models


class Bundle(models.Model):
    """A compiled revision, signed once and stored, so that every web node sends the same bytes.

    Superseded bundles are pruned: refer to one by its serial, and defer `BULKY` in lists.
    """

    BULKY = ("admit_list", "signed")

    group = models.ForeignKey("HostGroup", models.CASCADE, related_name="bundles")
    revision = models.ForeignKey("PolicyRevision", models.CASCADE, related_name="bundles")
    serial = models.BigIntegerField(unique=True)
    epoch = models.BigIntegerField()
    etag = models.CharField(max_length=80)
    # Identifies what was compiled, so that an unchanged policy is not issued again.
    fingerprint = models.CharField(max_length=64)
    public_key = models.CharField(max_length=64)
    reason = models.CharField(max_length=200)
    created_at = models.DateTimeField(auto_now_add=True)
    # The guard's list once more, so that the next bundle can be compared with it cheaply.
    admit_list = models.TextField()
    signed = models.BinaryField()

    class Meta:
        ordering = ["-serial"]

    def __str__(self) -> str:
        return f"bundle {self.serial}"


class PublishedRevocation(models.Model):
    """The serial of a group's first bundle that carries a revocation. A host with that serial or a later one has it."""

    revocation = models.ForeignKey("marketplace.Revocation", models.CASCADE, related_name="publications")
    group = models.ForeignKey("HostGroup", models.CASCADE, related_name="publications")
    serial = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revocation", "group"], name="published_once_per_group")]

    def __str__(self) -> str:
        return f"revocation in bundle {self.serial}"
