"""Which values the models read, the least they need, and how panels are grouped for calibration."""

from collections.abc import Sequence

import numpy as np

# Tests that are ordered together. Left out on purpose: sodium, bicarbonate, calcium, ALP and ferritin, which drift
# between survey cycles; LDH, whose two assays differ twofold; and what the patient was told about their liver.
ORDERS = {
    "age": ("age_y",),
    "sex": ("female",),
    "diagnosis": ("diabetes",),
    "size": ("bmi_kg_m2", "weight_kg", "height_cm"),
    "waist": ("waist_cm",),
    "hip": ("hip_cm",),
    "pressure": ("sbp_mmhg", "dbp_mmhg"),
    "enzymes": ("alt_u_l", "ast_u_l"),
    "ggt": ("ggt_u_l",),
    "albumin": ("albumin_g_dl",),
    "bilirubin": ("bilirubin_total_mg_dl",),
    "protein": ("total_protein_g_dl",),
    "platelets": ("platelets_1e9_l",),
    "blood count": ("wbc_1e9_l", "rbc_1e12_l", "hemoglobin_g_dl", "mcv_fl", "rdw_pct"),
    "differential": ("lymphocytes_1e9_l", "neutrophils_1e9_l"),
    "triglycerides": ("triglycerides_mg_dl",),
    "cholesterol": ("hdl_mg_dl", "cholesterol_total_mg_dl"),
    "glucose": ("glucose_serum_mg_dl",),
    "hba1c": ("hba1c_pct",),
    "kidney": ("creatinine_mg_dl", "bun_mg_dl"),
    "uric acid": ("uric_acid_mg_dl",),
    "crp": ("hscrp_mg_l",),
    "muscle": ("ck_u_l",),
    "insulin": ("insulin_uu_ml",),
    "urine": ("urine_acr_mg_g",),
}
INPUTS = tuple(name for order in ORDERS.values() for name in order)
NOT_LOGGED = ("age_y", "female", "diabetes")

ENZYMES = ("alt_u_l", "ast_u_l")
METABOLIC = ("triglycerides_mg_dl", "hdl_mg_dl", "glucose_serum_mg_dl", "hba1c_pct")
CORE = (*ENZYMES, "ggt_u_l", "platelets_1e9_l", "albumin_g_dl", *METABOLIC, "bmi_kg_m2", "waist_cm")
FEWEST_CORE = 3
MINIMUM = (
    "age, ALT or AST, and three in all of ALT, AST, GGT, platelets, albumin, triglycerides, HDL, glucose, HbA1c, "
    "BMI and waist"
)
# The network is told which of these were measured, so that it can be less sure without them.
FLAGGED = (*CORE, "weight_kg", "insulin_uu_ml", "female")

STRATA = tuple(
    f"{body}, {blood}"
    for body in ("no body size", "BMI or weight", "waist")
    for blood in ("no lipids or glucose", "one or two of lipids and glucose", "lipids and glucose")
)

_SMALLEST = ("age_y", "female", *ENZYMES, "platelets_1e9_l")
_LIVER = (*_SMALLEST, "ggt_u_l", "albumin_g_dl", "bilirubin_total_mg_dl")
_TEN = (*_LIVER, *METABOLIC)
_BODY = (*ORDERS["size"], "waist_cm", "hip_cm", *ORDERS["pressure"])
# The panels for which accuracy is reported. All have age and sex.
PANELS = {
    "Everything": INPUTS,
    "Ten values, BMI and waist": (*_TEN, "bmi_kg_m2", "waist_cm"),
    "Ten values and BMI": (*_TEN, "bmi_kg_m2"),
    "Liver tests and BMI": (*_LIVER, "bmi_kg_m2"),
    "ALT, AST, platelets and BMI": (*_SMALLEST, "bmi_kg_m2"),
    "All blood values": tuple(name for name in INPUTS if name not in _BODY),
    "Ten values": _TEN,
    "Liver tests": _LIVER,
    "ALT, AST and platelets": _SMALLEST,
}


def _count(known: np.ndarray, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    return known[:, [name in wanted for name in names]].sum(axis=1)


def enough(known: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Whether each row of `known`, a flag for each of `names`, meets MINIMUM."""
    has_age, has_enzyme = _count(known, names, ["age_y"]) > 0, _count(known, names, ENZYMES) > 0
    return has_age & has_enzyme & (_count(known, names, CORE) >= FEWEST_CORE)


def strata(known: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Each row's place in STRATA."""
    sized = _count(known, names, ["bmi_kg_m2", "weight_kg"]) > 0
    body = np.where(_count(known, names, ["waist_cm"]) > 0, 2, sized)
    return 3 * body + (_count(known, names, METABOLIC) + 1) // 2


def thinned(known: np.ndarray, names: Sequence[str], random: np.random.Generator, variety: int = 48) -> np.ndarray:
    """`known` with whole orders and a few single values hidden, as on hospitals' panels. None falls below MINIMUM."""
    richness = random.uniform(-0.1, 1.2, (variety, 1))
    chance = dict.fromkeys(ORDERS, richness) | {"age": 1, "sex": 0.97, "enzymes": 1, "size": 0.65}
    chance |= {"platelets": 0.6 + richness / 2, "waist": richness / 2, "hip": richness / 2}
    chance |= dict.fromkeys(
        ("ggt", "albumin", "triglycerides", "cholesterol", "glucose", "hba1c"), 0.2 + richness * 0.8
    )
    ordered = {order: random.random((variety, 1)) < chance[order] for order in ORDERS}
    ordered["hip"] &= ordered["waist"]
    order_of = {name: order for order, members in ORDERS.items() for name in members}
    kept = np.hstack([ordered[order_of[name]] for name in names])
    kept &= random.random(kept.shape) >= [0.3 if name in ("weight_kg", "height_cm") else 0.05 for name in names]
    kept[richness[:, 0] > 1.05] = True
    result = known.copy()
    pending = np.arange(len(known))
    for _ in range(4):
        drawn = known[pending] & kept[random.integers(variety, size=len(pending))]
        good = enough(drawn, names)
        result[pending[good]] = drawn[good]
        pending = pending[~good]
    return result
