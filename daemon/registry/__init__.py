"""The models that a site has registered, and which of them are in force."""

from liverd.daemon.registry.active import KINDS, active_bundle

__all__ = ["KINDS", "active_bundle"]
