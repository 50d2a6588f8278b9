"""Print docs/api.md: the signature and summary of every public name."""

import dataclasses
import importlib
import inspect
import re

# A name that starts with a dot is a member.
PUBLIC = {
    "bsfnum": """
        Campaign .init .load .ask .tell .fail .correct .exclude .undo .set_design .set_goals
        .best .front .effects .status .goals .run .predict .interval
        .predictions .to_frame .bench_sheet .report .plot_learning_curve .plot_progress .plot_front
        .plot_effects .plot_trace .plot_ternary .plot_contour .plot_left_out
        .design .runs .model .posterior .samples
        .pending .failures .history .path
        Maximize Minimize Target Within
        Receipt .added .skipped .changed .ignored .surprises SurpriseWarning
        Design .from_table .sample Mixture .sample .size .limits Range Choice Limit
        fit_smooth SmoothFitResult
        SmoothPosterior .mean .std .interval .model .sample_models .noise_std
        fit FitResult .require_success QuadraticPenalty FixedControls .from_cells
        elevate_degree reduce_degree
        BezierSpace .simplex .simploid .glued .with_degree .control_index .adjacency .cell_id
        .vertices .place .validate .basis BezierModel
        Points .from_amounts .from_cells .concatenate .take .to Samples .from_cells .take Selection
        Ensemble .from_models .from_stochastic .from_posterior .members .predict_proba .resample
        ConvergenceError ConvergenceWarning""",
    "bsfnum.campaign": "Batch .to_frame Status",
    "bsfnum.active_learning": """query_by_variance_reduction query_d_optimal query_by_committee
        committee_indices farthest_points farthest_indices query_pool""",
    "bsfnum.labelling": """Labelling .ask .tell .skip .predict .run .estimate .learning_curve .load
        .stored_labels Estimate""",
    "bsfnum.point_cloud": "fit_point_cloud fit_skeleton",
    "bsfnum.fronts.wishes": "find_minimum project",
    "bsfnum.optimization": "minimize linear_scalarization LBFGS PreconditionedSGD",
    "bsfnum.splitting": "subdivide EdgeSplit LongestEdge ResidualSplit",
    "bsfnum.interpolation": """SimplicialMesh .grid .locate .volumes .neighbors
        hermite_interpolant estimate_gradients refinement_indicator""",
    "bsfnum.model_selection.elastic_net_grid": "elastic_net_grid",
    "bsfnum.sampling": "sample grid",
    "bsfnum.model_selection": "cross_validate select_degree KFold LeaveOneOut",
    "bsfnum.preprocessing": "StdScaler MinMaxScaler QuantileScaler",
    "bsfnum.solvers": "DenseLeastSquares SparseLeastSquares",
    "bsfnum.geometry": "to_cartesian locate",
    "bsfnum.io": "save_model load_model export_control_points",
    "bsfnum.plotting": """plot_curve plot_ternary plot_pareto_front plot_model
        plot_reliability plot_regression_band""",
    "bsfnum.sklearn": "BezierRegressor",
    "bsfnum.layers": "BayesianLinear BayesianConv1d BayesianConv2d",
    "bsfnum.losses": "VariationalLoss GaussianLikelihood",
    "bsfnum.utils": "enable_dropout get_total_kl prune_model to_bayesian",
    "bsfnum.methods": """DeepEnsemble MCDropout VariationalInference LaplaceApproximation
        SWAG ProbabilisticBackprop""",
    "bsfnum.core.base": "BaseBayesianEnsemble .fit .predict .sample_models .save .load",
    "bsfnum.uncertainty": "decompose_classification_uncertainty decompose_regression_uncertainty",
    "bsfnum.metrics": """negative_log_likelihood brier_score expected_calibration_error
        reliability_diagram gaussian_negative_log_likelihood crps_gaussian crps_ensemble
        interval_coverage""",
    "bsfnum.calibration": "TemperatureScaling VectorScaling ConformalIntervals ConformalSets",
    "bsfnum.search.space": "SearchSpace .sample .mutate .build MLPSpace CNNSpace",
    "bsfnum.search.nes": "RandomSearcher .search .save EvolutionarySearcher .search",
    "bsfnum.search.bayesian": "NESBayesianSampler .sample_mc .sample_svgd",
    "bsfnum.search.selection": """forward_select classification_nll_criterion
        regression_mse_criterion""",
    "bsfnum.search.storage": "load_ensemble",
}
# Classes whose constructors are not for users.
RETURNED = {
    "Status",
    "Batch",
    "Receipt",
    "BezierSpace",
    "FitResult",
    "SmoothFitResult",
    "SmoothPosterior",
    "SearchSpace",
}


def arguments(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, BaseException)):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def row(name, value):
    summary = " ".join((inspect.getdoc(value) or "").split("\n\n")[0].split())
    generated = dataclasses.is_dataclass(value) and summary.startswith(f"{name}(")
    if not summary or generated:
        raise ValueError(f"{name} needs a docstring")
    call = name + ("" if name in RETURNED else arguments(value))
    return f"| `{call}` | " + summary.replace("|", r"\|") + " |"


def main():
    print("# API reference\n")
    print("`help()` gives the full text for any name, and the [manual](../README.md#manual) has")
    print("examples. `scripts/generate_api_reference.py` prints this page.")
    for path, names in PUBLIC.items():
        print(f"\n## {path}\n\n| Name | Summary |\n|---|---|")
        module, owner = importlib.import_module(path), None
        for name in names.split():
            if name.startswith("."):
                print(row(owner.__name__ + name, getattr(owner, name[1:])))
            else:
                owner = getattr(module, name)
                print(row(name, owner))


if __name__ == "__main__":
    main()
