"""Fits of experiments beside those of statsmodels, R's nlme, and two likelihoods written out.

Each function gives, by case, the largest relative differences of the estimates and of the errors.
"""

import io
import subprocess

import numpy as np
import pandas as pd
from _designs import errors_in_x, subjects
from scipy import optimize, special, stats

from skgp import FormulaRegressor

# By R's table: the target, skgp's formula, R's formula, the random effects and R's starts.
NONLINEAR = {
    "Theoph": (
        "conc",
        "Dose*exp(lKe + lKa[Subject] - lCl[Subject])"
        "*(exp(-exp(lKe)*Time) - exp(-exp(lKa[Subject])*Time))/(exp(lKa[Subject]) - exp(lKe))",
        "SSfol(Dose, Time, lKe, lKa, lCl)",
        ["lKa", "lCl"],
        {"lKe": -2.5, "lKa": 0.5, "lCl": -3},
    ),
    "Orange": (
        "circumference",
        "Asym[Tree]/(1 + exp((xmid - age)/scal))",
        "SSlogis(age, Asym, xmid, scal)",
        ["Asym"],
        {"Asym": 190, "xmid": 720, "scal": 340},
    ),
    "Indometh": (
        "conc",
        "A1[Subject]*exp(-exp(lrc1[Subject])*time) + A2[Subject]*exp(-exp(lrc2)*time)",
        "SSbiexp(time, A1, lrc1, A2, lrc2)",
        ["A1", "lrc1", "A2"],
        {"A1": 2.8, "lrc1": 0.8, "A2": 0.5, "lrc2": -1.2},
    ),
}


def differences(model, names, estimates, errors, variances=()):
    """Variance components count among the estimates, as standard deviations."""
    found = [model.constants_[name] for name in names]
    found += [variance**0.5 for variance in model.variance_components_.values()]
    found_errors = [model.standard_errors_[name] for name in names]
    return {
        "estimates": np.abs(np.divide(found, [*estimates, *np.sqrt(variances)]) - 1).max(),
        "errors": np.abs(np.divide(found_errors, errors) - 1).max(),
    }


def against_mixed_lm_and_glm():
    from statsmodels.api import GLM, MixedLM, families

    rng = np.random.default_rng(0)
    X, y = subjects(rng, 30)
    X["rise"] = 1 - np.exp(-0.5 * X["t"])
    y += 2 * X["treated"] + 5
    model = FormulaRegressor(
        formula="a[subject] + b*rise + d*treated", random_effects=["a"], noise="constant"
    )
    design = np.column_stack([np.ones(len(y)), X["rise"], X["treated"]])
    mixed = MixedLM(y.to_numpy(), design, X["subject"]).fit(reml=False)
    theirs = mixed.fe_params, mixed.bse_fe, np.diag(mixed.cov_re)
    found = {"MixedLM": differences(model.set_params(cluster=None).fit(X, y), "abd", *theirs)}

    x = np.linspace(-2, 2, 12)
    trials = rng.integers(20, 60, len(x))
    successes = rng.binomial(trials, special.expit(0.7 + 1.5 * x))
    model = FormulaRegressor(formula="logistic(a*x0 + b)", loss="binomial")
    model.fit(x[:, None], successes / trials, trials)
    outcomes = np.column_stack([successes, trials - successes])
    glm = GLM(outcomes, np.vander(x, 2), families.Binomial()).fit()
    return found | {"binomial GLM": differences(model, "ab", glm.params, glm.bse)}


def against_tobit():
    x = np.linspace(0, 1, 80)
    y = np.maximum(1 + 2 * x + np.random.default_rng(0).normal(0, 0.5, len(x)), 1.7)

    def misfit(values):
        law = stats.norm(values[0] + values[1] * x, np.exp(values[2]))
        return -np.where(y > 1.7, law.logpdf(y), law.logcdf(y)).sum()

    best = optimize.minimize(misfit, [1.0, 2.0, -1.0]).x
    hessian = optimize.approx_fprime(best, lambda v: optimize.approx_fprime(v, misfit, 1e-5), 1e-5)
    errors = np.sqrt(np.linalg.inv(hessian).diagonal())
    model = FormulaRegressor(formula="a + b*x0").fit(x[:, None], y, censored=-1 * (y == 1.7))
    return {"Tobit": differences(model, "ab", best[:2], errors[:2])}


def against_york():
    """York and others, "Unified equations for the slope, intercept, and standard errors of the best
    straight line".
    """
    model, data, _ = errors_in_x(np.random.default_rng(0))
    x = data["X"]["x"].to_numpy()
    y = data["y"]
    of_x = data["sigma_X"][:, 0] ** 2
    of_y = data["sigma"] ** 2
    slope = 0.0
    for _ in range(200):
        weights = 1 / (of_y + slope**2 * of_x)
        u = x - np.average(x, weights=weights)
        v = y - np.average(y, weights=weights)
        shifts = weights * (u * of_y + slope * v * of_x)
        slope = (weights * shifts) @ v / ((weights * shifts) @ u)
    adjusted = x - u + shifts
    centre = np.average(adjusted, weights=weights)
    of_slope = 1 / (weights @ (adjusted - centre) ** 2)
    errors = np.sqrt([1 / weights.sum() + centre**2 * of_slope, of_slope])
    estimates = np.average(y - slope * x, weights=weights), slope
    return {"York": differences(model.fit(**data), "ab", estimates, errors)}


def run_r(code):
    text = subprocess.run(
        ["Rscript", "-e", code], capture_output=True, text=True, check=True
    ).stdout
    return pd.read_csv(io.StringIO(text))


def against_nlme():
    """With independent random effects, by maximum likelihood, and under even noise."""
    found = {}
    for name, (target, formula, in_r, random, starts) in NONLINEAR.items():
        table = run_r(f"write.csv({name}, row.names = FALSE)")
        theirs = run_r(
            f"library(nlme); fit <- nlme({target} ~ {in_r}, data = {name}, "
            f"fixed = {' + '.join(starts)} ~ 1, random = pdDiag({' + '.join(random)} ~ 1), "
            f"start = c({', '.join(map(str, starts.values()))})); "
            "write.csv(data.frame(value = fixef(fit), error = sqrt(diag(vcov(fit))), "
            "variance = diag(pdMatrix(fit$modelStruct$reStruct)[[1]])[names(fixef(fit))] "
            "* fit$sigma^2))"
        )
        model = FormulaRegressor(formula, starts, noise="constant", random_state=0, cluster=None)
        model.set_params(random_effects=random).fit(table.drop(columns=target), table[target])
        variances = theirs["variance"].dropna()
        found[f"nlme, {name}"] = differences(
            model, starts, theirs["value"], theirs["error"], variances
        )
    return found
