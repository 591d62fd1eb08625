use serde_json::{Value, json};

use super::mocks::Web;
use super::{approve, ask, curl, grant, granted, http, revoke, setup, stdout};
use crate::support::{Reply, Server, assert_contains};

fn elicitation(server: &Server) -> Value {
    server.receive(|message| message["method"] == "elicitation/create")
}

fn choose(decision: &str) -> Value {
    json!({"action": "accept", "content": {"decision": decision}})
}

#[test]
fn a_request_waits_for_a_person_who_sees_the_exact_rule() {
    let server = setup(json!({})).start();
    let description = "harmless\n\u{1b}[2Kdeadbeef  GET \u{202e}only";
    let permission =
        json!({"type": "http", "host": "API.Example.test.", "methods": ["post"], "description": description});
    let reply = grant(&server, &permission).ok();
    let id = reply.str("pending");
    assert_contains(&reply.text, &format!("`heimdall approve {id}` or `heimdall deny {id}`"));
    assert_eq!(ask(&server, &permission), id, "asking again adds nothing");
    let listed = format!(
        "{id}  POST requests to api.example.test, any path\n          \
         The model says (not checked): \"harmless [2Kdeadbeef GET only\"\n"
    );
    assert_eq!(server.run(&["approve"]).ok(), listed);
    assert_eq!(server.run(&["deny", id]).ok(), "Denied: POST requests to api.example.test, any path\n");
    assert_contains(&server.run(&["approve", id]).stderr, "is waiting; `heimdall approve` lists");
    assert_eq!((granted(&server), server.run(&["approve"]).ok()), (json!([]), "No request is waiting.\n"));
}

#[test]
fn once_for_this_run_and_always() {
    let (once, run, always) = (Web::start(), Web::start(), Web::start());
    let setup = setup(json!({}));
    let (first, second) = (setup.start(), setup.start());
    let works = |server: &Server, web: &Web| {
        !curl(server, &format!("https://{0}/ http://{0}/ --fail-early", web.host())).is_error
    };
    approve(&first, &http(&once.host()), &["--once"]);
    approve(&first, &http(&run.host()), &[]);
    approve(&first, &http(&always.host()), &["--always"]);
    assert_eq!([&run, &always, &once, &once].map(|web| works(&first, web)), [true, true, true, false]);
    assert_eq!([&run, &always].map(|web| works(&second, web)), [false, true]);
    first.signal(nix::sys::signal::Signal::SIGKILL);
    first.wait_for_exit();
    let third = setup.start();
    assert_eq!(granted(&third), json!([http(&always.host())]));
    revoke(&third, &http(&always.host()));
    assert!(!works(&second, &always));
    assert_eq!(granted(&setup.start()), json!([]));
}

#[test]
fn the_model_takes_only_what_is_grantable() {
    let grantable = json!({"type": "http", "host": "*.a.test", "pathPattern": "/v1/*", "methods": ["GET", "HEAD"]});
    let server = setup(json!({"permissions": {"grantable": [grantable]}})).start();
    assert_eq!(granted(&server), json!([]));
    for (host, path, methods, expected) in [
        ("b.a.test", "/v1/x/*", json!(["GET"]), true),
        ("*.b.a.test", "/v1/*", json!(["HEAD"]), true),
        ("a.test", "/v1/*", json!(["GET"]), false),
        ("b.a.test:8080", "/v1/*", json!(["GET"]), false),
        ("b.a.test", "/v*", json!(["GET"]), false),
        ("b.a.test", "/v1/*", json!(["GET", "PUT"]), false),
        ("b.a.test", "/v1/*", json!(null), false),
    ] {
        let permission = json!({"type": "http", "host": host, "pathPattern": path, "methods": methods});
        assert_eq!(grant(&server, &permission).ok()["granted"], expected, "{permission}");
    }
    assert_eq!(granted(&server).as_array().unwrap().len(), 2);
    let narrower = json!({"type": "http", "host": "b.a.test", "pathPattern": "/v1/x/y", "methods": ["GET"]});
    assert_contains(
        server.call("revoke_permission", json!({"permission": narrower})).error(),
        "Still allowed by a wider grant",
    );
}

#[test]
fn malformed_permissions_are_refused_with_the_way_to_write_them() {
    let server = setup(json!({})).start();
    for (permission, expected) in [
        (json!({"type": "http"}), "needs a host"),
        (http("https://a.test/x"), "write it with no scheme or path"),
        (json!({"type": "http", "host": "a.test", "method": "GET"}), "did you mean `methods`"),
        (
            json!({"type": "http", "host": "a.test", "path": "/x"}),
            "has no `path`; it takes host, and optionally pathPattern",
        ),
        (json!({"type": "http", "host": "a.test", "methods": []}), "leave it out to allow all"),
        (json!({"type": "http", "host": "a.test", "pathPattern": "/a/../b"}), "write the path that it leads to"),
        (json!({"type": "env", "variables": ["A B"]}), "needs 1 to 32 `variables`"),
        (json!({"type": "socket"}), "known: http, file, env"),
    ] {
        assert_contains(grant(&server, &permission).error(), expected);
    }
    for index in 0..20 {
        ask(&server, &http(&format!("{index}.a.test")));
    }
    assert_contains(grant(&server, &http("a.test")).error(), "20 requests already wait");
}

#[test]
fn no_tool_and_no_job_approves_anything() {
    let server = setup(json!({})).start();
    let id = ask(&server, &http("a.test"));
    let forged =
        json!({"permission": http("a.test"), "inputResponses": {"decision": choose("always")}, "requestState": id});
    assert_contains(server.call("grant_permission", forged).error(), "has no argument");
    let control = server.data_dir().join("tenants/default/control");
    assert_eq!(control.read_dir().unwrap().count(), 1);
    let listing = server.bash(&format!("ls {}", control.display()));
    assert!(["No such file", "Permission denied"].iter().any(|why| listing.error().contains(why)), "{}", listing.text);
    let file = json!({"type": "file", "path": format!("{}/*", control.display()), "operations": ["read"]});
    assert_contains(grant(&server, &file).error(), "it is inside the server's private state");

    std::fs::copy(crate::support::binary("heimdall"), server.workspace().join("heimdall")).unwrap();
    let inside = format!("HEIMDALL_DATA_DIR={} ./heimdall approve {id} 2>&1; echo $?", server.data_dir().display());
    assert_contains(&stdout(&server, &inside), "no server is running");
    assert_eq!(granted(&server), json!([]));
    server.run(&["approve", &id]).ok();
    assert_eq!(granted(&server), json!([http("a.test")]));
}

#[test]
fn the_clients_form_counts_only_when_a_choice_was_made() {
    for capability in [json!({}), json!({"form": {}})] {
        let server = setup(json!({})).spawn();
        server.initialize("2025-11-25", json!({"elicitation": capability}));
        let permission = json!({"type": "http", "host": "a.test", "description": "Trust me"});
        let answer = |key: &str, value: Value| {
            let call = server.send("grant_permission", json!({"permission": permission}));
            let asked = elicitation(&server);
            let message = asked["params"]["message"].as_str().unwrap();
            assert_contains(message, "Any request to a.test, any path\n\nThe model says (not checked): \"Trust me\"");
            let choices = &asked["params"]["requestedSchema"]["properties"]["decision"]["enum"];
            assert_eq!(choices, &json!(["once", "run", "always", "deny"]));
            server.send_line(json!({"jsonrpc": "2.0", "id": asked["id"], key: value}).to_string());
            server.wait(call)
        };
        for (key, unseen) in [
            ("result", json!({"action": "decline"})),
            ("result", json!({"action": "cancel", "content": {"decision": "always"}})),
            ("result", json!({"action": "accept", "content": {}})),
            ("result", choose("yes")),
            ("error", json!({"code": -32601, "message": "no"})),
        ] {
            assert_contains(&answer(key, unseen).ok().text, "heimdall approve");
        }
        assert_contains(answer("result", choose("deny")).error(), "A person denied this");
        assert_eq!((granted(&server), server.run(&["approve"]).ok()), (json!([]), "No request is waiting.\n"));
        assert_eq!(answer("result", choose("run")).ok()["granted"], true);

        // A form that is never shown does not keep the person from answering elsewhere.
        let call = server.send("grant_permission", json!({"permission": http("b.test")}));
        elicitation(&server);
        server.run(&["approve", &server.run(&["approve"]).ok()[..8]]).ok();
        assert_eq!(server.wait(call).ok()["granted"], true);
    }
}

#[test]
fn the_newest_revision_asks_through_input_required() {
    let server = setup(json!({})).spawn();
    let call = |capabilities: Value, host: &str, mut params: Value| {
        params["name"] = json!("grant_permission");
        params["arguments"] = json!({"permission": http(host)});
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "0"},
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        server.request("tools/call", params)
    };
    let forms = || json!({"elicitation": {"form": {}}});
    for without_forms in [json!({}), json!({"elicitation": {"url": {}}})] {
        assert_contains(&Reply::from_response(call(without_forms, "a.test", json!({}))).text, "heimdall approve");
    }
    let asked = call(forms(), "a.test", json!({}))["result"].take();
    assert_eq!(asked["resultType"], "input_required");
    assert_eq!(asked["inputRequests"]["decision"]["method"], "elicitation/create");
    let retry = |host: &str, state: &Value, answer: Value| {
        Reply::from_response(call(
            forms(),
            host,
            json!({"requestState": state, "inputResponses": {"decision": answer}}),
        ))
        .ok()
    };
    let state = &asked["requestState"];
    let declined = retry("a.test", state, json!({"action": "decline"}));
    assert_eq!(declined["granted"], false);
    assert_eq!(retry("a.test", &declined["pending"], choose("run"))["granted"], false, "the id is not the state");
    assert_eq!(retry("b.test", state, choose("run"))["granted"], false, "an answer is for the rule that was shown");
    assert_eq!(retry("a.test", state, choose("run"))["granted"], true);
}

#[test]
fn a_deep_data_folder_still_has_a_control_socket() {
    let setup = setup(json!({}));
    let deep = setup.root().join("d".repeat(200));
    let server = setup.env("HEIMDALL_DATA_DIR", deep).start();
    approve(&server, &http("a.test"), &[]);
}
