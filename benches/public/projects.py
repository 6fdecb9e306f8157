"""The public projects that the benchmark measures, and how to import them from a folder."""

import collections.abc
import importlib.abc
import importlib.machinery
import sys
from dataclasses import dataclass
from unittest.mock import MagicMock

import numpy as np


@dataclass(frozen=True)
class Project:
    owner: str
    commit: str
    """The commit that the cases were written for."""
    source: str = "."
    """The directory of the project that goes on `sys.path`."""


# The key is the name of the project on GitHub, and of its directory in the folder.
PROJECTS = {
    "ahrs": Project("Mayitzin", "eb99143523"),
    "arch": Project("bashtage", "543f44cf7c"),
    "choix": Project("lucasmaystre", "7494ad31fd"),
    "cmaes": Project("CyberAgentAILab", "d4d96d98d6"),
    "COVID19-SIR": Project("Lewuathe", "c7fde27c06"),
    "deep-learning-from-scratch": Project("oreilly-japan", "07b11618cd"),
    "emcee": Project("dfm", "8ab6c0fcc4", "src"),
    "empyrical": Project("quantopian", "40f61b4f22"),
    "factor_analyzer": Project("EducationalTestingService", "de933d2680"),
    "fdtd": Project("flaport", "a0ff3a9891"),
    "filterpy": Project("rlabbe", "3b51149ebc"),
    "finitevolume-python": Project("pmocz", "e55d710253"),
    "from-python-to-numpy": Project("rougier", "8a5f0d9973", "code"),
    "lifetimes": Project("CamDavidsonPilon", "4f2833f451"),
    "llama3.np": Project("likejazz", "7dae0e181e"),
    "ML-From-Scratch": Project("eriklindernoren", "a2806c6732"),
    "nbody-python": Project("pmocz", "980b2ab41e"),
    "nelson_siegel_svensson": Project("luphord", "0cc9aea682"),
    "nmrglue": Project("jjhelmus", "fbac8a1dba"),
    "numpy-ml": Project("ddbourgin", "b0359af528"),
    "padasip": Project("matousc89", "17bfe965b7"),
    "perlin-numpy": Project("pvigier", "5e26837db1"),
    "picoGPT": Project("jaymody", "817292baea"),
    "PRML": Project("ctgk", "b60a685396"),
    "pyglmnet": Project("glm-tools", "9339c5c71c"),
    "pykalman": Project("pykalman", "d62e60be00"),
    "pystoi": Project("mpariente", "74872b0007"),
    "pyswarms": Project("ljvmiranda921", "70c969d929"),
    "Python-Raytracer": Project("rafael-fuente", "afa8ee1f3f"),
    "python-skyfield": Project("skyfielders", "40c6e6c2c4"),
    "python_speech_features": Project("jameslyons", "e280ac2b57"),
    "PythonLinearNonlinearControl": Project("Shunichi09", "eb0bf0c782"),
    "PythonRobotics": Project("AtsushiSakai", "b38c510e08"),
    "reinforcement-learning-an-introduction": Project("ShangtongZhang", "96bc203617"),
    "rmsd": Project("charnley", "ad3fe3cdd2"),
    "RRMPG": Project("kratzert", "7de78c25ac"),
    "scikit-opt": Project("guofei9987", "adfd8e5a71"),
    "seam-carving": Project("andrewdcampbell", "5a72e314de"),
    "sewar": Project("andrewekhalel", "c872e15690"),
    "sph-python": Project("pmocz", "e4d8ab6fa7"),
    "statsmodels": Project("statsmodels", "82c59e378b"),
    "ufldl_tutorial": Project("jatinshah", "8e4a672434"),
}

# The projects import these for plots, progress bars, files and functions that no case calls.
MOCKED = """
    certifi cv2 emcee.emcee_version gym jplephem matplotlib mpl_toolkits numba pandas_datareader
    PIL progressbar seaborn sgp4 six terminaltables tqdm
""".split()  # noqa: SIM905


class MockImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives a mock for each module in `MOCKED`, and for all that is under it."""

    def find_spec(self, name, path, target=None):
        if name in MOCKED or name.partition(".")[0] in MOCKED:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return MagicMock(name=spec.name, __version__="0", __version_tuple__=(0,))

    def exec_module(self, module):
        pass


def make_importable(folder, name):
    """Puts one project on the path of this process, which should then import no other."""
    sys.path.insert(0, str(folder / name / PROJECTS[name].source))
    sys.meta_path.insert(0, MockImporter())
    # numpy-ml and empyrical use these names, which Python 3.10 and NumPy 2 removed.
    collections.Hashable = collections.abc.Hashable
    np.NINF = -np.inf
