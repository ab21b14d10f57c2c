import pytest
from allauth.mfa.models import Authenticator
from django.core.management import call_command

from governance.accounts.models import User
from governance.errors import Refused


def test_inviting_someone_new_makes_a_developer_and_prints_their_link(db, capsys):
    call_command("user", "invite", "developer")
    user = User.objects.get(username="developer")
    assert user.role == "developer" and f"/welcome/{user.pk}/" in capsys.readouterr().out


def test_resetting_mfa_removes_the_second_factor_and_keeps_the_role(admin):
    Authenticator.objects.create(user=admin, type=Authenticator.Type.TOTP, data={})
    call_command("user", "invite", admin.username.upper(), "--reset-mfa")
    assert not Authenticator.objects.exists() and User.objects.get(pk=admin.pk).role == "admin"


def test_resetting_mfa_for_a_misspelt_name_makes_no_account(db):
    with pytest.raises(Refused, match="no account named amdin"):
        call_command("user", "invite", "amdin", "--reset-mfa")
    assert not User.objects.filter(username="amdin").exists()


def test_reactivating_someone_is_said(admin, capsys):
    User.objects.update(is_active=False)
    call_command("user", "invite", "admin", "--reset-mfa")
    printed = capsys.readouterr()
    assert "reactivated with the role admin" in printed.err and len(printed.out.split()) == 1
