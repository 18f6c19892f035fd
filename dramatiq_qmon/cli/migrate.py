"""`qmon migrate`"""

from ..settings import Settings
from ..text import printable
from .options import administering, with_settings


@with_settings
def migrate(settings: Settings) -> None:
    """Create or upgrade the tables, which workers otherwise do by themselves.

    Example: qmon migrate --database postgresql://owner@localhost/app
    """
    with administering(settings) as admin:
        admin.repository.migrate()
        print(f"The schema of {printable(admin.repository.address or 'the repository')} is up to date.")
