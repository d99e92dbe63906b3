"""A GitHub on loopback, with one repository, for the real gh and git.

They reach it as their HTTP proxy, under the one host for which gh uses no TLS. Every request and answer is
held to GitHub's own descriptions, and it has no operation that merges or approves.
"""

import hashlib
import json
import os
import subprocess
import threading
import time
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.fakes.github_description import graphql_schema, operations
from tests.support import git, need

URL = "http://github.localhost/shop/app"
MAINTAINER, STRANGER = "ada", "mallory"
_LOGS = "http://logs.github.localhost/"
_TYPES = (
    *("Query", "Mutation", "Repository", "RepositoryOwner", "User", "Actor", "Ref", "Issue", "PullRequest"),
    *("PullRequestConnection", "CreatePullRequestPayload"),
)
_REST = {}


def _serves(name, status=200):
    def register(function):
        _REST[name] = function, status
        return function

    return register


class Refused(Exception):
    """With a status, a message and perhaps headers."""


class FakeGitHub(ThreadingHTTPServer):
    """gh is signed in as the maintainer. `trouble` may raise `Refused` before or after any operation."""

    daemon_threads = True

    def __init__(self, root):
        need("gh")
        self._operations, self._schema = operations(*_REST), graphql_schema(*_TYPES)
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.remote = root, root / "shop/app.git"
        self.issues, self.pulls, self.comments, self.reviews, self.checks, self.logs = {}, {}, [], [], {}, {}
        self.statuses, self.calls, self.pushes, self.mistakes = {}, [], [], []
        self.permissions = {MAINTAINER: "write", STRANGER: "read"}
        self.trouble = lambda name, when: None
        self.lock, self._ids = threading.RLock(), count(4_000_000_001)
        self.env = {
            "GH_HOST": "github.localhost",
            "GH_TOKEN": "dummy-token-for-tests",
            "DO_NOT_TRACK": "1",
            "http_proxy": f"http://127.0.0.1:{self.server_port}",
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert not self.mistakes, self.mistakes[0]

    def publish(self, repo):
        git(repo, "clone", "-q", "--bare", ".", str(self.remote))
        git(self.remote, "config", "http.receivepack", "true")
        git(repo, "remote", "add", "origin", f"{URL}.git")

    # What people do.

    def open_issue(self, title, body=None):
        with self.lock:
            number = len(self.issues) + 1
            shown = {"id": next(self._ids), "number": number, "title": title, "body": body, "state": "open"}
            self.issues[number] = {"shown": shown | {"labels": [], "updated_at": _now()}, "events": []}
            return number

    def label(self, number, name="treadle", by=MAINTAINER):
        labels = [*self.issues[number]["shown"]["labels"], {"name": name}]
        self._event(number, "labeled", by, {"labels": labels}, label={"name": name})

    def unlabel(self, number, name="treadle"):
        labels = [one for one in self.issues[number]["shown"]["labels"] if one["name"] != name]
        self._event(number, "unlabeled", MAINTAINER, {"labels": labels}, label={"name": name})

    def close(self, number):
        self._event(number, "closed", MAINTAINER, {"state": "closed"})

    def rename(self, number, title):
        self._event(number, "renamed", STRANGER, {"title": title}, rename={"to": title})

    def edit(self, number, body):
        self.issues[number]["edited"] = _now()
        self.issues[number]["shown"] |= {"body": body, "updated_at": _now()}

    def comment(self, number, body, by=MAINTAINER, **on_a_line):
        with self.lock:
            shown = {"id": (id_ := next(self._ids)), "body": body, "user": {"login": by}, **on_a_line}
            self.comments.append((number, shown | {"html_url": f"{URL}/issues/{number}#issuecomment-{id_}"}))
            self.issues[number]["shown"]["updated_at"] = _now()
            return self.comments[-1][1]

    def review(self, number, lines, body="", by=MAINTAINER, state="CHANGES_REQUESTED"):
        """`lines` has a comment for each path."""
        with self.lock:
            shown = {"id": next(self._ids), "body": body, "user": {"login": by}, "state": state}
            self.reviews.append((number, shown | {"html_url": f"{URL}/pull/{number}"}))
            place = {"pull_request_review_id": shown["id"], "line": 1, "diff_hunk": "@@ -0,0 +1 @@\n+first"}
            return [self.comment(number, text, by, path=path, **place) for path, text in lines.items()]

    def check(self, commit, name, conclusion, log=""):
        run = {
            "id": next(self._ids),
            "name": name,
            "conclusion": conclusion,
            "app": {"slug": "github-actions"},
        }
        self.logs[str(run["id"])] = log
        self.checks.setdefault(commit, []).append(run | {"status": "completed" if conclusion else "queued"})

    def said(self, number):
        """By the watcher, on an issue or a pull request."""
        return [one for on, one in self.comments if on == number and one["body"].startswith("<!-- treadle:")]

    def head(self, number):
        return git(self.remote, "rev-parse", self.pulls[number]["headRefName"])

    def _event(self, number, event, by, changes, **more):
        with self.lock:
            shown = {"id": next(self._ids), "event": event, "actor": {"login": by}, "created_at": _now()}
            self.issues[number]["events"].append(shown | more)
            self.issues[number]["shown"] |= changes | {"updated_at": _now()}

    # REST.

    def rest(self, method, path, query, body):
        found = [
            (one, hit)
            for one in self._operations
            if one.method == method and (hit := one.path.fullmatch(path))
        ]
        ((operation, hit),) = found
        arguments = operation.arguments({k: unquote(v) for k, v in hit.groupdict().items()}, query, body)
        assert (arguments.pop("owner"), arguments.pop("repo")) == ("shop", "app")
        size, page = min(arguments.pop("per_page", 30), 100), arguments.pop("page", 1)
        function, status = _REST[operation.name]

        def paged(given):
            return given[(page - 1) * size : page * size] if isinstance(given, list) else given

        given = paged(self._troubled(operation.name, lambda: function(self, **arguments)))
        if "total_count" in given:
            given = {name: paged(value) for name, value in given.items()}
        return status, operation.answer(status, given)

    def _troubled(self, name, do):
        self.calls.append(name)
        self.trouble(name, "before")
        done = do()
        self.trouble(name, "after")
        return done

    @_serves("issues/list-for-repo")
    def _list(self, labels, state, sort, direction):
        def is_wanted(issue):
            names = {one["name"].casefold() for one in issue["labels"]}
            return issue["state"] == state and set(labels.casefold().split(",")) <= names

        assert (sort, direction) == ("created", "asc")
        return [*filter(is_wanted, map(self._issue, self.issues))]

    @_serves("issues/get")
    def _issue(self, issue_number):
        if issue_number not in self.issues:
            raise Refused(410, "This issue was deleted")
        more = {"repository_url": "http://api.github.localhost/repos/shop/app"}
        more |= {"pull_request": {}} if issue_number in self.pulls else {}
        return self.issues[issue_number]["shown"] | more | {"comments": len(self._comments(issue_number))}

    @_serves("issues/list-events")
    def _events(self, issue_number):
        return self.issues[issue_number]["events"]

    @_serves("issues/list-comments")
    def _comments(self, issue_number):
        if issue_number not in self.issues:
            raise Refused(410, "This issue was deleted")
        return [one for on, one in self.comments if on == issue_number and "path" not in one]

    @_serves("issues/create-comment", 201)
    def _post(self, issue_number, body):
        assert len(body) <= 65_536
        return self.comment(issue_number, body)

    @_serves("issues/update-comment")
    def _update(self, comment_id, body):
        (comment := self._find(comment_id))["body"] = body
        return comment

    @_serves("repos/get-collaborator-permission-level")
    def _permission(self, username):
        if username not in self.permissions:
            raise Refused(404, f"{username} is not a user")
        return {"permission": self.permissions[username]}

    @_serves("pulls/get")
    def _pull(self, pull_number):
        pull, head = self.pulls[pull_number], self.head(pull_number)
        merging = ["git", "-C", self.remote, "merge-tree", "--write-tree", pull["baseRefName"], head]
        mergeable = subprocess.run(merging, capture_output=True).returncode != 1
        state = self.issues[pull_number]["shown"]["state"]
        return {"state": state, "merged": "merged" in pull, "head": {"sha": head}, "mergeable": mergeable}

    @_serves("pulls/update")
    def _describe(self, pull_number, body):
        self.pulls[pull_number]["body"] = body
        return self._pull(pull_number)

    @_serves("pulls/list-reviews")
    def _reviews(self, pull_number):
        return [one for on, one in self.reviews if on == pull_number]

    @_serves("pulls/list-review-comments")
    def _lines(self, pull_number):
        return [one for on, one in self.comments if on == pull_number and "path" in one]

    @_serves("pulls/create-reply-for-review-comment", 201)
    def _reply(self, pull_number, comment_id, body):
        first = self._find(comment_id)
        assert "in_reply_to_id" not in first
        (reply,) = self.review(pull_number, {first["path"]: body}, state="COMMENTED")
        reply["in_reply_to_id"] = comment_id
        return reply

    @_serves("checks/list-for-ref")
    def _checks(self, ref):
        return {"total_count": len(runs := self.checks.get(ref, [])), "check_runs": runs}

    @_serves("repos/get-combined-status-for-ref")
    def _statuses(self, ref):
        return {"total_count": len(statuses := self.statuses.get(ref, [])), "statuses": statuses}

    @_serves("actions/download-job-logs-for-workflow-run")
    def _log(self, job_id):
        raise Refused(302, "Found", {"Location": f"{_LOGS}{job_id}"})

    def _find(self, comment_id):
        for _, comment in self.comments:
            if comment["id"] == comment_id:
                return comment
        raise Refused(404, "Not Found")

    # GraphQL.

    def graphql(self, query, variables=None):
        from graphql import graphql_sync

        def issue(_, number):
            shown = self.issues[number]["shown"]
            return shown | {"body": shown["body"] or "", "lastEditedAt": self.issues[number].get("edited")}

        def pulls(_, headRefName, **__):
            return {"nodes": [one for one in self.pulls.values() if one["headRefName"] == headRefName]}

        user = {"__typename": "User", "id": "U_1", "login": "shop"}
        repository = {
            "id": "R_1",
            "name": "app",
            "sshUrl": "",
            "url": URL,
            "owner": user,
            "viewerPermission": "WRITE",
        }
        repository |= {"defaultBranchRef": {"name": "main"}, "issue": issue, "pullRequests": pulls}
        repository["pullRequest"] = lambda _, number: self.pulls[number]
        flags = ("hasIssuesEnabled", "hasWikiEnabled", "mergeCommitAllowed", "rebaseMergeAllowed")
        repository |= dict.fromkeys([*flags, "squashMergeAllowed"], True) | {"isPrivate": False}
        root = {"repository": repository, "viewer": {"login": MAINTAINER}, "createPullRequest": self._create}
        name = "graphql/mutation" if query.lstrip().startswith("mutation") else "graphql/query"
        result = self._troubled(
            name, lambda: graphql_sync(self._schema, query, root, variable_values=variables)
        )
        assert not result.errors, (query, result.errors)
        return 200, result.formatted

    def _create(self, _, input):
        assert input["headRefName"] not in (one["headRefName"] for one in self.pulls.values())
        git(self.remote, "rev-parse", input["headRefName"], input["baseRefName"])
        number = self.open_issue(input["title"])
        more = {"id": f"PR_{number}", "number": number, "url": f"{URL}/pull/{number}", "state": "OPEN"}
        self.pulls[number] = input | more | {"isCrossRepository": False, "isDraft": input["draft"]}
        return {"pullRequest": self.pulls[number]}


def _now():
    return f"{datetime.fromtimestamp(time.time(), UTC):%Y-%m-%dT%H:%M:%SZ}"


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        github, address = self.server, urlsplit(self.path)
        sent = self._body()
        try:
            if self.path.startswith(_LOGS):
                self._send(200, github.logs[address.path[1:]].encode(), {"Content-Type": "text/plain"})
            elif self.path.startswith(f"{URL}.git/"):
                self._git(address, sent)
            else:
                assert address.netloc == "api.github.localhost", self.path
                self._api(address, json.loads(sent) if sent else None)
        except Refused as refused:
            status, message, *headers = refused.args
            if status:
                self._send(status, json.dumps({"message": message}).encode(), *headers)
        except Exception:
            github.mistakes.append(f"{self.command} {self.path}\n{traceback.format_exc()[-3000:]}")
            self._send(400, b'{"message": "The description does not allow this."}')

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = do_CONNECT = _handle

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _api(self, address, body):
        github = self.server
        if self.headers["Authorization"] != f"token {github.env['GH_TOKEN']}":
            raise Refused(401, "Bad credentials")
        with github.lock:
            if address.path == "/graphql":
                status, answer = github.graphql(**body)
            else:
                status, answer = github.rest(self.command, address.path, dict(parse_qsl(address.query)), body)
        content = json.dumps(answer).encode()
        tag = f'W/"{hashlib.sha256(content).hexdigest()}"'
        if self.headers["If-None-Match"] == tag:
            github.calls.append("unchanged")
            status, content = 304, b""
        self._send(status, content, {"ETag": tag})

    def _git(self, address, sent):
        if address.path.endswith("/git-receive-pack"):
            self.server.pushes.append(sent.partition(b"\0")[0].split()[-1].decode())
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
        }
        env |= {"PATH_INFO": address.path, "QUERY_STRING": address.query, "REQUEST_METHOD": self.command}
        env |= {f"HTTP_{k.upper().replace('-', '_')}": v for k, v in self.headers.items() if k != "Proxy"}
        env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
        done = subprocess.run(["git", "http-backend"], input=sent, env=env, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._send(int(headers.pop("Status", "200")[:3]), content, headers)

    def _send(self, status, content, headers=None):
        headers = {"Content-Type": "application/json", "Content-Length": len(content)} | (headers or {})
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
