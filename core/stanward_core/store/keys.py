"""API keys. Only a digest is stored; keys are long and random, so a fast hash is enough."""

import hashlib
import secrets

from sqlalchemy import Connection, bindparam, func, select, update
from sqlalchemy.orm import Session

from stanward_core.store.models import ApiKey

_OWNER = select(ApiKey.owner).where(ApiKey.digest == bindparam("digest"), ApiKey.revoked_at.is_(None))


def create_key(session: Session, owner: str) -> str:
    """Returns the key, which cannot be read back. It has the form `stw_ID_SECRET`."""
    key_id = secrets.token_hex(6)
    key = f"stw_{key_id}_{secrets.token_hex(24)}"
    session.add(ApiKey(id=key_id, owner=owner, digest=_digest(key)))
    session.flush()
    return key


def list_keys(session: Session) -> list[ApiKey]:
    return list(session.scalars(select(ApiKey).order_by(ApiKey.created_at)))


def revoke_key(session: Session, key_id: str) -> bool:
    """Returns whether there is such a key. Safe to repeat."""
    revoke = update(ApiKey).values(revoked_at=func.coalesce(ApiKey.revoked_at, func.now()))
    return session.scalar(revoke.where(ApiKey.id == key_id).returning(ApiKey.id)) is not None


def owner_of(session: Session | Connection, key: str) -> str | None:
    """None for a key that is unknown or revoked."""
    return session.scalar(_OWNER, {"digest": _digest(key)})


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
