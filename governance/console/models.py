from django.db import models


class Submission(models.Model):
    """A form that a browser has sent. `once.py` answers a repeat of it from this row."""

    key = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    is_done = models.BooleanField(default=False)
    encrypted_reply = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.key
