"""The table of known curves: standard models, in the features ``x`` and ``z``."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

# How often a curve is met with. The prior has a price for each.
COMMON, USUAL, RARE = range(3)
_NAME = re.compile(r"[A-Za-z]\w*+(?!\()")


class Curve(NamedTuple):
    """The search reads a formula as a weighted sum, whose terms hold the ``inner`` constants.

    The formula must be linear in the other constants, and have one for each summand. Where a term
    holds a part without features, that is a multiple of a power of one constant.
    """

    name: str
    formula: str
    # Each as ``name:scale``, where the scale says how large it may be: ``x`` or ``z`` for the size
    # of a feature, ``dx`` for a width, ``at`` for a place, ``1`` for a pure number. It is positive,
    # unless it is a place, a phase or marked with ``±``.
    inner: str = ""
    rarity: int = RARE
    # The curves that it becomes when a constant is fixed, or goes to a limit.
    nests: str = ""
    # The row that has the same functions in other constants, and stands for this one in the search.
    same_as: str = ""

    @property
    def features(self) -> tuple[str, ...]:
        return ("x", "z") if "z" in _NAME.findall(self.formula) else ("x",)

    @property
    def constants(self) -> tuple[str, ...]:
        return tuple(n for n in dict.fromkeys(_NAME.findall(self.formula)) if n not in ("x", "z"))

    def constants_beside(self, columns: Collection[str]) -> dict[str, str]:
        """What each constant is called. One that has the name of a column gets an underscore."""
        names = {name: name for name in self.constants}
        for name in names:
            while names[name] in columns:
                names[name] += "_"
        return names

    def written(self, features: Sequence[str], constants: dict[str, str]) -> str:
        """With these texts in the places of the features and the constants."""
        texts = constants | dict(zip(self.features, features, strict=True))
        return _NAME.sub(lambda name: texts[name[0]], self.formula)


class CurveText(str):
    """A curve's formula that knows its features, so that no other column passes for a constant."""

    name: str
    features: tuple[str, ...]
    spellings: list[str]

    def beside(self, columns: Collection[str]) -> str:
        curve = CURVES[self.name]
        return curve.written(self.spellings, curve.constants_beside({*columns, *self.features}))


# By field. Of two curves that a function is, with as many constants, the earlier names it.
FIELDS: dict[str, tuple[Curve, ...]] = {
    "trends": (
        Curve("proportional", "a*x", rarity=COMMON),
        Curve("line", "a*x + b", rarity=COMMON, nests="proportional"),
        Curve(
            "quadratic", "a*x**2 + b*x + c", rarity=COMMON, nests="line quadratic_through_origin"
        ),
        Curve("quadratic_through_origin", "a*x**2 + b*x", rarity=USUAL, nests="proportional"),
        Curve("cubic", "a*x**3 + b*x**2 + c*x + d", nests="quadratic"),
        Curve("inverse", "a/x", rarity=COMMON),
        Curve("inverse_offset", "a/x + b", rarity=USUAL, nests="inverse"),
        Curve("power_law", "a*x**b", "b:±1", COMMON, nests="proportional inverse"),
        Curve("power_offset", "a*x**b + c", "b:±1", USUAL, nests="power_law line"),
        Curve("shifted_power", "a*(x + c)**b", "c:±x b:±1", nests="power_law second_order_decay"),
        Curve("logarithmic", "a*log(x) + b", rarity=COMMON),
        Curve(
            "power_with_cutoff",
            "a*x**b*exp(-k*x)",
            "b:±1 k:1/x",
            USUAL,
            nests="power_law exponential_decay ricker",
        ),
        Curve("hinge", "a + b*max(x, knot)", "knot:at"),
        Curve("linear_plateau", "a + b*min(x, knot)", "knot:at"),
    ),
    "growth": (
        Curve("exponential_growth", "A*exp(k*x)", "k:1/dx", COMMON),
        Curve(
            "exponential_growth_offset",
            "A*exp(k*x) + c",
            "k:1/dx",
            USUAL,
            nests="exponential_growth",
        ),
        Curve("exponential_rise", "A*(1 - exp(-k*x))", "k:1/x", COMMON),
        Curve("logistic", "K/(1 + exp(r*(xmid - x)))", "r:1/dx xmid:at", COMMON),
        Curve("gompertz", "K*exp(-b*exp(-k*x))", "b:1 k:1/dx", USUAL),
        Curve("richards", "K/(1 + exp(r*(xmid - x)))**m", "r:1/dx xmid:at m:1", nests="logistic"),
        Curve("chapman_richards", "A*(1 - exp(-k*x))**m", "k:1/x m:1", nests="exponential_rise"),
        Curve(
            "weibull_growth",
            "A*(1 - exp(-(x/scale)**shape))",
            "scale:x shape:1",
            USUAL,
            nests="exponential_rise",
        ),
        Curve("von_bertalanffy", "Linf*(1 - exp(-K*(x - t0)))", same_as="exponential_plateau"),
        Curve("ricker", "a*x*exp(-b*x)", "b:1/x", USUAL, nests="proportional"),
        Curve("monod", "mu_max*x/(Ks + x)", same_as="michaelis_menten"),
        Curve("light_saturation", "Pmax*tanh(x/Ik)", "Ik:x"),
    ),
    "decay": (
        Curve("exponential_decay", "A*exp(-k*x)", "k:1/dx", COMMON),
        Curve(
            "exponential_plateau",
            "plateau + A*exp(-k*x)",
            "k:1/dx",
            COMMON,
            nests="exponential_decay exponential_rise",
        ),
        Curve(
            "biexponential",
            "A*exp(-alpha*x) + B*exp(-beta*x)",
            "alpha:1/x beta:1/dx",
            COMMON,
            nests="exponential_plateau",
        ),
        Curve(
            "biexponential_plateau",
            "plateau + A*exp(-alpha*x) + B*exp(-beta*x)",
            "alpha:1/x beta:1/dx",
            nests="biexponential",
        ),
        Curve(
            "stretched_exponential",
            "A*exp(-(x/tau)**beta)",
            "tau:x beta:1",
            USUAL,
            nests="exponential_decay",
        ),
        Curve("second_order_decay", "A/(1 + k*x)", "k:1/x", USUAL),
        Curve("hyperbolic_decline", "q0/(1 + x/tau)**p", same_as="shifted_power"),
        Curve("gaussian_decay", "A*exp(-x**2/(2*sigma**2))", "sigma:x", USUAL),
    ),
    "dose and response": (
        Curve(
            "hill",
            "top*(x/ec50)**n/(1 + (x/ec50)**n)",
            "ec50:x n:1",
            COMMON,
            nests="michaelis_menten",
        ),
        Curve(
            "log_logistic",
            "top/(1 + (x/ec50)**n)",
            "ec50:x n:1",
            COMMON,
            nests="second_order_decay",
        ),
        Curve(
            "log_logistic_4",
            "y_inf + (y0 - y_inf)/(1 + (x/ec50)**n)",
            "ec50:x n:1",
            COMMON,
            nests="hill log_logistic emax",
        ),
        Curve(
            "log_logistic_5",
            "y_inf + (y0 - y_inf)/(1 + (x/c)**n)**s",
            "c:x n:1 s:1",
            nests="log_logistic_4",
        ),
        Curve("emax", "E0 + Emax*x/(ec50 + x)", "ec50:x", USUAL, nests="michaelis_menten"),
        Curve(
            "boltzmann",
            "right + (left - right)/(1 + exp((x - xmid)/slope))",
            "xmid:at slope:dx",
            COMMON,
            nests="logistic fermi",
        ),
        Curve("fermi", "top/(1 + exp((x - xmid)/slope))", "xmid:at slope:dx", USUAL),
        Curve(
            "weibull_4",
            "y_inf + (y0 - y_inf)*exp(-(x/c)**n)",
            "c:x n:1",
            nests="stretched_exponential weibull_growth",
        ),
        Curve("hormesis", "top*(1 + f*x)/(1 + (x/c)**n)", "f:1/x c:x n:1", nests="log_logistic"),
    ),
    "binding and inhibition": (
        Curve("michaelis_menten", "Vmax*x/(Km + x)", "Km:x", COMMON),
        Curve(
            "substrate_inhibition",
            "Vmax*x/(Km + x*(1 + x/Ki))",
            "Km:x Ki:x",
            USUAL,
            nests="michaelis_menten",
        ),
        Curve("total_binding", "Bmax*x/(Kd + x) + NS*x", "Kd:x", nests="michaelis_menten"),
        Curve(
            "two_site_binding",
            "B1*x/(K1 + x) + B2*x/(K2 + x)",
            "K1:x K2:x",
            nests="michaelis_menten",
        ),
        Curve("competitive_inhibition", "Vmax*x/(Km*(1 + z/Ki) + x)", "Km:x Ki:z", COMMON),
        Curve("uncompetitive_inhibition", "Vmax*x/(Km + x*(1 + z/Ki))", "Km:x Ki:z", USUAL),
        Curve("noncompetitive_inhibition", "Vmax*x/((Km + x)*(1 + z/Ki))", "Km:x Ki:z", USUAL),
        Curve(
            "mixed_inhibition",
            "Vmax*x/(Km*(1 + z/Kic) + x*(1 + z/Kiu))",
            "Km:x Kic:z Kiu:z",
            USUAL,
            nests="competitive_inhibition uncompetitive_inhibition noncompetitive_inhibition",
        ),
        Curve("ping_pong", "Vmax*x*z/(Kb*x + Ka*z + x*z)", "Ka:x Kb:z"),
        Curve("independent_substrates", "Vmax*x*z/((Ka + x)*(Kb + z))", "Ka:x Kb:z"),
        Curve(
            "sequential_substrates",
            "Vmax*x*z/(Kb*(Kia + x) + z*(Ka + x))",
            "Kia:x Ka:x Kb:z",
            nests="independent_substrates ping_pong",
        ),
    ),
    "absorption and elimination": (
        Curve("bateman", "C0*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", "ke:1/dx ka:1/x", COMMON),
        Curve("infusion", "rate/CL*(1 - exp(-ke*x))", same_as="exponential_rise"),
        Curve(
            "triexponential",
            "A*exp(-alpha*x) + B*exp(-beta*x) + C*exp(-gamma*x)",
            "alpha:1/x beta:1/x gamma:1/dx",
            nests="biexponential",
        ),
        Curve("higuchi", "kH*sqrt(x)", rarity=USUAL),
    ),
    "isotherms": (
        Curve("langmuir", "qmax*K*x/(1 + K*x)", same_as="michaelis_menten"),
        Curve("freundlich", "Kf*x**(1/n)", same_as="power_law"),
        Curve("sips", "qmax*(K*x)**n/(1 + (K*x)**n)", same_as="hill"),
        Curve("temkin", "B*log(A*x)", same_as="logarithmic"),
        Curve("redlich_peterson", "K*x/(1 + a*x**g)", "a:1/x g:1", nests="michaelis_menten"),
        Curve(
            "competitive_langmuir", "qmax*K1*x/(1 + K1*x + K2*z)", same_as="competitive_inhibition"
        ),
    ),
    "rheology and materials": (
        Curve("herschel_bulkley", "tau0 + K*x**n", same_as="power_offset"),
        Curve("casson", "eta*(sqrt(x) + c)**2", "c:√x", nests="proportional"),
        Curve("cross", "eta_inf + (eta0 - eta_inf)/(1 + (lam*x)**m)", same_as="log_logistic_4"),
        Curve("carreau", "eta0/(1 + (lam*x)**2)**p", "lam:1/x p:1", nests="low_pass"),
        Curve("hall_petch", "sigma0 + k/sqrt(x)"),
        Curve(
            "burgers_creep",
            "J0 + flow*x + J1*(1 - exp(-x/tau))",
            "tau:x",
            nests="exponential_plateau line",
        ),
        Curve("lennard_jones", "A/(x**6)**2 - B/x**6"),
        Curve("morse", "De*(1 - exp(a*(re - x)))**2 + E0", "a:1/dx re:at"),
        Curve("van_deemter", "A + B/x + C*x", nests="line inverse_offset"),
        Curve("cauchy_dispersion", "A + B/x**2"),
    ),
    "rates against temperature": (
        Curve("arrhenius", "A*exp(-Ta/x)", "Ta:x", USUAL),
        Curve(
            "modified_arrhenius",
            "A*x**n*exp(-Ta/x)",
            "n:±1 Ta:x",
            nests="arrhenius eyring power_law",
        ),
        Curve("eyring", "A*x*exp(-Ta/x)", "Ta:x"),
        Curve("antoine", "P0*exp(-B/(x + C))", "B:x C:±x", USUAL, nests="arrhenius"),
        Curve("vogel_fulcher", "eta0*exp(B/(x - T0))", "B:x T0:±x", USUAL, nests="andrade"),
        Curve("andrade", "eta0*exp(B/x)", "B:x", USUAL),
        Curve("curie_weiss", "C/(x - theta)", "theta:±x", USUAL, nests="inverse"),
        Curve("q10", "R0*Q10**(x/10)", same_as="exponential_growth"),
        Curve("arrhenius_rate_law", "A*z**n*exp(-Ta/x)", "n:1 Ta:x"),
    ),
    "peaks": (
        Curve(
            "gaussian",
            "A*exp(-(x - mu)**2/(2*sigma**2))",
            "mu:at sigma:dx",
            COMMON,
            nests="gaussian_decay",
        ),
        Curve(
            "gaussian_baseline",
            "A*exp(-(x - mu)**2/(2*sigma**2)) + baseline",
            "mu:at sigma:dx",
            COMMON,
            nests="gaussian",
        ),
        Curve("lorentzian", "A*gamma**2/((x - xc)**2 + gamma**2)", "xc:at gamma:dx", USUAL),
        Curve(
            "lorentzian_baseline",
            "A*gamma**2/((x - xc)**2 + gamma**2) + baseline",
            "xc:at gamma:dx",
            USUAL,
            nests="lorentzian",
        ),
        Curve("pearson_vii", "A/(1 + ((x - xc)/w)**2)**m", "xc:at w:dx m:1", nests="lorentzian"),
        Curve(
            "two_gaussians",
            "A1*exp(-(x - mu1)**2/(2*s1**2)) + A2*exp(-(x - mu2)**2/(2*s2**2))",
            "mu1:at s1:dx mu2:at s2:dx",
            nests="gaussian",
        ),
        Curve(
            "bazin",
            "A*exp((t0 - x)/fall)/(1 + exp((t0 - x)/rise))",
            "t0:at fall:dx rise:dx",
            nests="logistic",
        ),
    ),
    "waves and resonances": (
        Curve("sine", "A*sin(omega*x + phi)", "omega:frequency phi:phase", USUAL),
        Curve(
            "sine_baseline",
            "A*sin(omega*x + phi) + baseline",
            "omega:frequency phi:phase",
            USUAL,
            nests="sine",
        ),
        Curve(
            "damped_sine",
            "A*exp(-k*x)*sin(omega*x + phi)",
            "k:1/dx omega:frequency phi:phase",
            USUAL,
            nests="sine",
        ),
        Curve(
            "damped_sine_baseline",
            "A*exp(-k*x)*sin(omega*x + phi) + baseline",
            "k:1/dx omega:frequency phi:phase",
            USUAL,
            nests="damped_sine sine_baseline",
        ),
        Curve(
            "driven_oscillator", "F/sqrt((omega0**2 - x**2)**2 + (gamma*x)**2)", "omega0:x gamma:dx"
        ),
        Curve("low_pass", "gain/sqrt(1 + (x/cutoff)**2)", "cutoff:x"),
        Curve("high_pass", "gain*x/sqrt(cutoff**2 + x**2)", "cutoff:x"),
        Curve("debye_loss", "A*tau*x/(1 + (tau*x)**2)", "tau:1/x"),
    ),
    "distributions": (
        Curve("lognormal", "A/x*exp(-log(x/median)**2/(2*sigma**2))", "median:x sigma:1", USUAL),
        Curve("maxwell", "A*x**2*exp(-x**2/(2*a**2))", "a:x"),
        Curve("rayleigh", "A*x*exp(-x**2/(2*sigma**2))", "sigma:x"),
        Curve("planck", "A/(x**5*(exp(b/x) - 1))", "b:x"),
        Curve("planck_frequency", "A*x**3/(exp(x/b) - 1)", "b:x"),
    ),
    "response surfaces": (
        Curve("plane", "b0 + b1*x + b2*z", rarity=COMMON),
        Curve("interaction", "b0 + b1*x + b2*z + b12*x*z", rarity=USUAL, nests="plane"),
        Curve("paraboloid", "ys + a*(x - xs)**2 + b*(z - zs)**2", "xs:at zs:at_z", COMMON),
        Curve(
            "quadratic_surface",
            "b0 + b1*x + b2*z + b12*x*z + b11*x**2 + b22*z**2",
            rarity=COMMON,
            nests="interaction paraboloid",
        ),
        Curve("cobb_douglas", "A*x**alpha*z**beta", "alpha:±1 beta:±1", COMMON),
    ),
}
CURVES = {curve.name: curve for curves in FIELDS.values() for curve in curves}
