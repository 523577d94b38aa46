from .generative import model as model
from .generative import simulate as simulate
from .kernel import Gibbs as Gibbs
from .particles import ParticleFilter as ParticleFilter
from .posterior import Posterior as Posterior
from .prior import Parameters as Parameters
from .prior import Prior as Prior
