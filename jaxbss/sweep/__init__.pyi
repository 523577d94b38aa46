from .driver import Report as Report
from .driver import Sweep as Sweep
from .kinds import Case as Case
from .kinds import Location as Location
from .kinds import SceneKind as SceneKind
from .scoring import Found as Found
from .tables import read as read
