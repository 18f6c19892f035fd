"""`qmon migrate`"""

from ..settings import Settings
from ..text import printable
from .options import opened, with_settings


@with_settings
def migrate(settings: Settings) -> None:
    """Create or upgrade the tables, which workers otherwise do by themselves.

    Example: qmon migrate --database postgresql://owner@localhost/app
    """
    with opened(settings) as repository:
        repository.migrate()
        print(f"The schema of {printable(repository.address or 'the repository')} is up to date.")
