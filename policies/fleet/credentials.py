"""What a git token may read. Never cached, so a host that is cut off loses git at once."""

from django.db import connection

from governance.keys import hash_token
from policies.models import EXPORT_TOKEN_PREFIX

HOST_GIT_PREFIX = "mgg"

# Plain SQL, since building a queryset would be over half the cost of a git request.
_MARKETPLACES_BY_PREFIX = {
    HOST_GIT_PREFIX: """
        SELECT m.marketplace_id FROM policies_host h
        LEFT JOIN policies_hostgroup_marketplaces m ON m.hostgroup_id = h.group_id
        WHERE h.git_token_hash = %s AND h.cut_off_at IS NULL
    """,
    EXPORT_TOKEN_PREFIX: """
        SELECT m.marketplace_id FROM policies_hostgroup g
        LEFT JOIN policies_hostgroup_marketplaces m ON m.hostgroup_id = g.id
        WHERE g.export_token_hash = %s
    """,
}


def git_reader(token: str) -> set[int] | None:
    """The marketplaces of the group that a host's git token, or an export's, belongs to. None for any other token."""
    query = _MARKETPLACES_BY_PREFIX.get(token.partition("_")[0])
    if not query:
        return None
    with connection.cursor() as cursor:
        cursor.execute(query, [hash_token(token)])
        rows = cursor.fetchall()
    return {marketplace for (marketplace,) in rows if marketplace} if rows else None
