"""A stand-in for gh that takes only flags from gh's manual, and keeps its last pull request in pull.json.

It has no `pr edit`, which fails in the gh of Ubuntu 24.04.
"""

import sys

URL = "https://github.example/shop/app/pull/7"
GH = f"""#!{sys.executable} -S
import argparse, json, pathlib, sys

actions = (parser := argparse.ArgumentParser(allow_abbrev=False)).add_subparsers(dest="action")
create, api, ready = map(actions.add_parser, ["create", "api", "ready"])
for flag in ["--head", "--title", "--body-file", "--base", "--repo"]:
    create.add_argument(flag)
create.add_argument("--draft", action="store_true")
api.add_argument("endpoint", choices=["repos/shop/app/pulls/7"])
for flag, value in ("--hostname", "github.example"), ("--method", "PATCH"), ("--input", "-"):
    api.add_argument(flag, choices=[value], required=True)
ready.add_argument("url")
ready.add_argument("--undo", action="store_true")
close = actions.add_parser("close")
close.add_argument("url"), close.add_argument("--comment")
call = vars(parser.parse_args({{"pr": sys.argv[2:], "api": sys.argv[1:]}}[sys.argv[1]]))
state = pathlib.Path(__file__).with_name("pull.json")
pull = json.loads(state.read_text()) if state.exists() else None
if state.with_name("signed-out").exists():
    sys.exit("To get started with GitHub CLI, please run:  gh auth login")
if call["action"] == "create":
    if pull and pull["head"] == call["head"]:
        sys.exit('a pull request for branch "a" into branch "main" already exists:\\n{URL}')
    pull = call
    print("{URL}")
if call["action"] == "close":
    pull["closing_comment"] = call["comment"]
if call["action"] == "api":
    pull["body"] = json.load(sys.stdin)["body"]
if call.get("body_file") == "-":
    pull["body"] = sys.stdin.buffer.read().decode()
pull["draft"] = call.get("undo", pull["draft"])
state.write_text(json.dumps(pull))
"""
