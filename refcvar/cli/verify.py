"""Check a certificate in exact arithmetic, without the solver."""

from argparse import ArgumentParser, Namespace

from refcvar.cli.options import add_json, add_storm, read_storm


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a file from `refcvar solve --certificate`")
    parser.add_argument("--model", metavar="FILE", help="also confirm that the certificate is about this model")
    parser.add_argument("--horizon", metavar="T", help="the horizon that a built-in was solved with")
    add_json(parser)
    add_storm(parser)


def run(options: Namespace) -> int:
    import json

    from proofs_check.checker import RejectedError, describe
    from refcvar.verification import verify

    parameters = read_storm(options) | ({} if options.horizon is None else {"horizon": options.horizon})
    try:
        certificate = verify(options.certificate, options.model, **parameters)
    except RejectedError as error:
        print(json.dumps({"verified": False, "reason": str(error)}) if options.json else f"rejected: {error}")
        return 1
    if options.json:
        claim = {name: certificate.get(name) for name in ("status", "optimum", "mean", "best_risk", "goal")}
        print(json.dumps({"verified": True, **claim}, indent=2))
    else:
        print(describe(certificate) + (f", for the outcomes of {options.model}" if options.model else ""))
    return 0
