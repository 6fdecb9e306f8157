"""Thirty losses and likelihoods of public projects, chosen by what people fit.

The list was fixed before any was tried under `grad`, so none may be swapped for an easier one.
Each program is given the project's module, and returns the loss as a function of arrays, and the
arrays at which to differentiate it. It only builds inputs, and picks or sums the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np
from numpy.random import rand, randint, randn


@dataclass(frozen=True)
class Objective:
    project: str
    module: str
    attribute: str
    program: Callable
    needs: tuple[str, ...]
    """Other projects that this one imports."""

    @property
    def name(self):
        return f"{self.project}:{self.attribute}"


OBJECTIVES = []


def objective(project, target, needs=()):
    def add(program):
        OBJECTIVES.append(Objective(project, *target.split(":"), program, needs))
        return program

    return add


def design(rows, columns):
    return np.column_stack([np.ones(rows), randn(rows, columns - 1)])


# Time series


@objective("arch", "arch.univariate:ARCHModel._loglikelihood", needs=("statsmodels",))
def garch(univariate):
    """GJR-GARCH(1, 1) with Student's t errors, on 500 returns, with the arguments of `fit`."""
    returns = np.random.standard_t(8, 500)
    model = univariate.arch_model(returns, p=1, o=1, q=1, dist="t")
    model._adjust_sample(None, None)
    residuals = model.resids(model.starting_values())
    backcast = model.volatility.backcast(residuals)
    rest = np.zeros(500), backcast, model.volatility.variance_bounds(residuals)
    return lambda p: model._loglikelihood(p, *rest), np.array([0.03, 0.1, 0.05, 0.08, 0.8, 7.0])


@objective("arch", "arch.univariate:SkewStudent.loglikelihood", needs=("statsmodels",))
def skewed_t(univariate):
    """Hansen's skewed t, in its two shapes and in the variances."""
    law, residuals = univariate.SkewStudent(), randn(500)
    return lambda p, v: law.loglikelihood(p, residuals, v), np.array([7.0, -0.2]), 0.5 + rand(500)


@objective("pykalman", "pykalman:KalmanFilter.loglikelihood")
def kalman(pykalman):
    """A local linear trend over 100 steps, in its transition and its noises."""
    seen = randn(100, 1).cumsum(axis=0)

    def loss(transition, process, noise):
        model = pykalman.KalmanFilter(transition, np.eye(1, 2), np.diag(process), noise)
        return model.loglikelihood(seen)

    return loss, np.array([[1.0, 1.0], [0.05, 0.9]]), np.array([0.5, 0.1]), np.array([[0.8]])


@objective("filterpy", "filterpy.kalman:KalmanFilter.log_likelihood")
def tracker(kalman):
    """A constant-velocity tracker over 100 steps, in its noises."""
    seen = randn(100).cumsum()

    def loss(process, noise):
        model = kalman.KalmanFilter(dim_x=2, dim_z=1)
        model.F, model.H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.eye(1, 2)
        model.Q, model.R, total = np.diag(process), noise, 0.0
        for z in seen:
            model.predict()
            model.update(z)
            total += model.log_likelihood
        return total

    return loss, np.array([0.5, 0.1]), np.array([[0.8]])


@objective("numpy-ml", "numpy_ml.hmm.hmm:MultinomialHMM.log_likelihood")
def hidden_markov(hmm):
    """The forward pass of 3 states over 60 symbols of 5 kinds."""
    symbols, dirichlet = randint(5, size=60), np.random.dirichlet

    def loss(*tables):
        # The constructor writes to its arguments.
        return hmm.MultinomialHMM(*(table.copy() for table in tables)).log_likelihood(symbols)

    return loss, dirichlet([5] * 3, 3), dirichlet([5] * 5, 3), dirichlet([5] * 3)


# Dynamics and control


@objective("COVID19-SIR", "solver:loss")
def epidemic(solver):
    """An SIR model through `solve_ivp`, against 40 days of counts."""
    days = np.arange(40)
    infected, recovered = 2 * np.exp(0.15 * days), 10 + days * 1.5
    return lambda p: solver.loss(p, infected, recovered, 15000, 2, 10), np.array([2e-5, 0.05])


@objective("RRMPG", "rrmpg.models.hbvedu:_loss")
def runoff(hbvedu):
    """The HBV model of snow, soil and runoff over a year, with the arguments of `fit`."""
    days = np.arange(365)
    warmth, rain = 8 - 12 * np.cos(days / 58) + 3 * randn(365), 8 * rand(365) ** 3
    monthly = 0.5 + rand(12), 8 - 12 * np.cos(np.arange(12) / 1.9)
    rest = rand(365), warmth, rain, days * 12 // 365, *monthly, 0.0, 100.0, 3.0, 10.0
    start = np.array([0.2, 4.25, 177.1, 2.35, 0.02, 105.9, 0.05, 0.03, 0.02, 0.05, 4.87])
    dtype = hbvedu.HBVEdu._dtype
    return lambda p: hbvedu._loss(p, *rest, dtype), start


@objective(
    "PythonLinearNonlinearControl",
    "PythonLinearNonlinearControl.controllers.controller:Controller.calc_cost",
)
def cart_pole(controller):
    """The cost of 50 pushes of a cart with a pole, by Euler's method."""
    config = import_module("PythonLinearNonlinearControl.configs.cartpole").CartPoleConfigModule()
    model = import_module("PythonLinearNonlinearControl.models.cartpole").CartPoleModel(config)
    planner, state, goal = controller.Controller(config, model), randn(4) / 5, np.zeros((51, 4))
    return lambda pushes: planner.calc_cost(state, pushes, goal).sum(), randn(1, 50, 1)


# Gaussian processes and latent variables


@objective("PRML", "prml.kernel:GaussianProcessRegressor.log_likelihood")
def gaussian_process(kernel):
    """80 points in 2 dimensions, in the kernel's scales and the precision of the noise."""
    points, values = randn(80, 2), randn(80)

    def loss(scales, precision):
        model = kernel.GaussianProcessRegressor(kernel.RBF(scales), precision)
        model.fit(points, values)
        return model.log_likelihood()

    return loss, np.array([1.2, 0.7, 2.0]), np.array(4.0)


@objective(
    "scikit-learn", "sklearn.gaussian_process:GaussianProcessRegressor.log_marginal_likelihood"
)
def matern_process(process):
    """A scaled Matern kernel with white noise, on 80 points in 2 dimensions."""
    kernel = 1.0 * process.kernels.Matern([1.0, 1.0], nu=2.5) + process.kernels.WhiteKernel()
    model = process.GaussianProcessRegressor(kernel, optimizer=None).fit(randn(80, 2), randn(80))
    return lambda theta: model.log_marginal_likelihood(theta), randn(4) / 3


@objective("numpy-ml", "numpy_ml.gmm.gmm:GMM.likelihood_lower_bound")
def mixture(gmm):
    """3 Gaussians on 60 points in 2 dimensions."""
    points, shares = randn(60, 2), np.random.dirichlet([2] * 3, 60)

    def loss(weights, means, covariances):
        model = gmm.GMM(C=3)
        model.parameters = {"pi": weights, "Q": shares, "mu": means, "sigma": covariances}
        return model.likelihood_lower_bound(points)

    return loss, np.array([0.2, 0.3, 0.5]), randn(3, 2), np.eye(2) + rand(3, 1, 1)


@objective("factor_analyzer", "factor_analyzer.factor_analyzer:FactorAnalyzer._fit_ml_objective")
def factors(module):
    """Maximum likelihood for 3 factors of 10 variables."""
    correlations = np.corrcoef(randn(10, 3) @ randn(3, 200) + randn(10, 200))
    fit = module.FactorAnalyzer._fit_ml_objective
    return lambda uniquenesses: fit(uniquenesses, correlations, 3), 0.2 + rand(10) / 2


@objective("scikit-learn", "sklearn.manifold._t_sne:_kl_divergence")
def embedding(t_sne):
    """Exact t-SNE of 50 points in the plane."""
    joint = np.random.dirichlet(np.ones(50 * 49 // 2)) / 2
    return lambda flat: t_sne._kl_divergence(flat, joint, 1, 50, 2)[0], randn(100)


# Survival and extremes


@objective("statsmodels", "statsmodels.duration.hazard_regression:PHReg.loglike")
def cox(hazards):
    """Cox's partial likelihood with Efron's ties, for 150 subjects of whom some are censored."""
    model = hazards.PHReg(randint(1, 40, 150), randn(150, 4), rand(150) < 0.7, ties="efron")
    return lambda p: model.loglike(p), randn(4) / 3


@objective("lifetimes", "lifetimes:ParetoNBDFitter._negative_log_likelihood")
def customers(lifetimes):
    """The Pareto/NBD model of 200 customers, near its fit to the CDNOW data."""
    purchases, age = np.random.poisson(2, 200), 27 + 12 * rand(200)
    rest = purchases, age * rand(200) * (purchases > 0), age, np.ones(200), 0.01
    loss = lifetimes.ParetoNBDFitter._negative_log_likelihood
    return lambda p: loss(p, *rest), np.array([0.55, 10.58, 0.61, 11.67])


@objective("empyrical", "empyrical.stats:gpd_loglikelihood")
def tail(stats):
    """A generalised Pareto law for 100 losses beyond a threshold."""
    losses = np.random.pareto(4, 100)
    return lambda p: stats.gpd_loglikelihood(p, losses), np.array([0.4, 0.3])


# Regression


@objective("statsmodels", "statsmodels.discrete.discrete_model:NegativeBinomial.loglike")
def counts(discrete):
    """300 counts on 4 regressors, and the dispersion."""
    model = discrete.NegativeBinomial(np.random.negative_binomial(3, 0.5, 300), design(300, 4))
    return lambda p: model.loglike(p), np.array([1.0, 0.1, -0.2, 0.05, 0.4])


@objective("statsmodels", "statsmodels.miscmodels.ordinal_model:OrderedModel.loglike")
def ordered_probit(ordinal):
    """300 ratings of 4 levels on 3 regressors."""
    model = ordinal.OrderedModel(randint(4, size=300), randn(300, 3), distr="probit")
    return lambda p: model.loglike(p), np.array([0.3, -0.2, 0.1, -0.7, -0.3, -0.4])


@objective("statsmodels", "statsmodels.othermod.betareg:BetaModel.loglike")
def proportions(betareg):
    """300 proportions, with regressors for the mean and for the precision."""
    model = betareg.BetaModel(np.random.beta(2, 3, 300), design(300, 3), design(300, 2))
    return lambda p: model.loglike(p), np.array([-0.4, 0.1, 0.2, 1.5, 0.1])


@objective("pyglmnet", "pyglmnet.pyglmnet:_loss")
def elastic_net(glm):
    """Poisson regression of 200 counts on 10 regressors, with the default penalty."""
    rest = "poisson", 0.5, None, 0.1, randn(200, 10), np.random.poisson(2, 200), 2.0, 1.0, None
    return lambda beta: glm._loss(*rest, beta), randn(11) / 2


@objective("scikit-learn", "sklearn.linear_model._huber:_huber_loss_and_gradient")
def huber(module):
    """Robust regression of 200 values on 5 regressors, with an intercept and a scale."""
    rest = randn(200, 5), np.random.standard_t(3, 200), 1.35, 1e-4, np.ones(200)
    return lambda w: module._huber_loss_and_gradient(w, *rest)[0], np.append(randn(6) / 3, 1.1)


@objective("choix", "choix.opt:PairwiseFcts.objective")
def bradley_terry(opt):
    """The strengths of 12 players, from 200 games."""
    games = [tuple(np.random.permutation(12)[:2].tolist()) for _ in range(200)]
    model = opt.PairwiseFcts(games, 1e-3)
    return lambda strengths: model.objective(strengths), randn(12)


@objective("nelson_siegel_svensson", "nelson_siegel_svensson.calibrate:errorfn_nss_ols")
def yield_curve(calibrate):
    """The two decay times of a curve through 13 yields, with the rest by least squares."""
    years = np.array([0.0, 0.5, 1, 2, 3, 4, 5, 7, 10, 15, 20, 25, 30])
    yields = 4 - 3 * np.exp(-years / 6) + randn(13) / 10
    return lambda tau: calibrate.errorfn_nss_ols(tau, years, yields), np.array([2.0, 5.0])


# Neural networks


@objective("ufldl_tutorial", "sparse_autoencoder:sparse_autoencoder_cost")
def autoencoder(module):
    """The exercise: 25 hidden units on patches of 8 by 8."""
    rest = 64, 25, 1e-4, 0.01, 3, rand(64, 100)
    return lambda theta: module.sparse_autoencoder_cost(theta, *rest)[0], module.initialize(25, 64)


@objective("deep-learning-from-scratch", "ch07.simple_convnet:SimpleConvNet.loss")
def convolutional(module):
    """The network of the book's gradient check, in the weights of its three layers."""
    shape = {"filter_num": 10, "filter_size": 3, "pad": 0, "stride": 1}
    net = module.SimpleConvNet((1, 10, 10), shape, 10, 10, weight_init_std=0.2)
    images, labels = rand(4, 1, 10, 10), randint(10, size=4)
    layers = [net.layers[name] for name in ("Conv1", "Affine1", "Affine2")]

    def loss(*weights):
        for layer, weight in zip(layers, weights, strict=True):
            layer.W = weight
        return net.loss(images, labels)

    return loss, *(layer.W for layer in layers)


@objective("numpy-ml", "numpy_ml.neural_nets.losses.losses:VAELoss.loss")
def variational(losses):
    """The bound of a Bernoulli autoencoder, for 32 images and 5 latent dimensions."""
    images, loss = rand(32, 64), losses.VAELoss.loss
    return lambda *p: loss(images, *p), 0.1 + 0.8 * rand(32, 64), randn(32, 5), randn(32, 5)


# Images, sound, spectra and shapes


@objective("sewar", "sewar.full_ref:ssim")
def similarity(full_ref):
    """The structural similarity of two colour images of 32 by 32."""
    truth = rand(32, 32, 3)
    return lambda image: full_ref.ssim(truth, image, MAX=1.0)[0], truth + randn(32, 32, 3) / 5


@objective("pystoi", "pystoi:stoi")
def intelligibility(pystoi):
    """The intelligibility of a second of noisy sound at 10 kHz."""
    clean = randn(10000) * np.sin(np.arange(10000) / 600) ** 2
    return lambda noisy: pystoi.stoi(clean, noisy, 10000), clean + randn(10000) / 3


@objective("nmrglue", "nmrglue.process.proc_autophase:_ps_acme_score")
def phasing(autophase):
    """The entropy of a spectrum of three lines, in its two phase corrections."""
    lines = 1 / (1 + 1j * (np.arange(512)[:, None] - [100, 230, 400]) / 4)
    spectrum = lines.sum(axis=1) * np.exp(0.5j) + (randn(512) + 1j * randn(512)) / 100
    return lambda phases: autophase._ps_acme_score(phases, spectrum), np.array([-10.0, 5.0])


@objective("rmsd", "rmsd.calculate_rmsd:kabsch_rmsd")
def superposition(rmsd):
    """The distance between two molecules of 30 atoms, after the best rotation."""
    target = randn(30, 3)
    return lambda atoms: rmsd.kabsch_rmsd(atoms, target, translate=True), randn(30, 3)
