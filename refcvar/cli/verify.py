"""Check a certificate in exact arithmetic, without the solver."""

from argparse import ArgumentParser, Namespace

from refcvar.cli.options import add_json, add_model_options, read_model_options


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a file from `refcvar solve --certificate`")
    parser.add_argument("--model", metavar="FILE", help="also confirm that the certificate is about this model")
    add_json(parser)
    add_model_options(parser, parser.add_argument_group("model", "With --model, give those that `solve` had."))


def run(options: Namespace) -> int:
    import json

    from proofs_check.checker import RejectedError, describe
    from refcvar.certificates.verification import EPISODE_OPTIONS, verified

    try:
        certificate, horizon_assumed = verified(options.certificate, options.model, read_model_options(options))
    except RejectedError as error:
        print(json.dumps({"verified": False, "reason": str(error)}) if options.json else f"rejected: {error}")
        return 1
    if options.json:
        claim = {name: certificate.get(name) for name in ("status", "optimum", "mean", "best_risk", "goal")}
        problem = {name: certificate["model"][name] for name in (*EPISODE_OPTIONS, "objective", "constraint")}
        compared = {"compared_with": options.model, "horizon_assumed": horizon_assumed}
        print(json.dumps({"verified": True, **claim, **problem, **compared}, indent=2))
    elif horizon_assumed:
        horizon = certificate["model"]["horizon"]
        print(f"{describe(certificate)}, for {options.model} if your horizon is {horizon}; --horizon confirms yours")
    else:
        print(describe(certificate) + (f", for {options.model}" if options.model else ""))
    return 0
