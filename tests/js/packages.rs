//! npm packages, from a registry of our own.

use serde_json::json;

use super::registry::{Registry, STALLS};
use super::{has_bun, output, run, setup};
use crate::access::mocks::with_resolver;
use crate::support::{Finished, Reply, Server, Setup, assert_contains, wait_until};

fn with_registry(settings: &str) -> Option<(Setup, Registry)> {
    let (setup, registry) = (has_bun().then(|| setup("bun", settings))?, Registry::start());
    setup.file("home/.npmrc", format!("registry={}", registry.url));
    Some((setup, registry))
}

fn install(server: &Server, packages: &[&str]) -> Reply {
    server.call("install_packages", json!({"packages": packages, "ecosystem": "npm"}))
}

fn require(server: &Server, name: &str) -> String {
    output(server, &format!("console.log(require({name:?}))")).trim_end().to_owned()
}

#[test]
fn well_known_imports_install_themselves_before_anything_runs() {
    let Some((setup, registry)) = with_registry("") else { return };
    for name in ["lodash", "zod", "dayjs", "uuid", "yaml"] {
        registry.publish(name, "1.0.0");
    }
    setup.workspace_file("helper.ts", "export { default as uuid } from 'uuid';");
    setup.workspace_file("node_modules/yaml/index.js", "module.exports = 'the workspace has its own';");
    let server = setup.start();
    let code = "import a from 'lodash'; import { uuid } from './helper'; import own from 'yaml';
        require('fs').appendFileSync('runs', 'x');
        console.log(a, require('zod/index.js'), (await import('dayjs')).default, uuid, own)";
    let expected = "lodash@1.0.0 zod@1.0.0 dayjs@1.0.0 uuid@1.0.0 the workspace has its own\n";
    assert_eq!(output(&server, code), expected);
    assert_eq!(std::fs::read_to_string(setup.workspace().join("runs")).unwrap(), "x");
    assert!(!registry.was_asked_for("yaml"));

    let asked = registry.requests().len();
    assert_eq!(output(&setup.start(), code), expected);
    assert_eq!(registry.requests().len(), asked);
    assert_eq!(server.bash("js-exec -c 'console.log(require(\"zod\"))'").ok()["stdout"], "zod@1.0.0\n");
}

#[test]
fn any_other_import_names_the_tool_and_fetches_nothing() {
    let Some((setup, registry)) = with_registry("") else { return };
    registry.publish("lodahs", "1.0.0");
    let server = setup.start();
    for code in ["import a from 'lodahs'; a", "require('lodahs/fp')", "await import('loda' + String('hs'))"] {
        assert_contains(run(&server, code).error(), "If \"lodahs\" is the right name, call install_packages");
    }
    assert_eq!(output(&server, "try { require('lodahs') } catch { console.log('optional') }"), "optional\n");
    assert_eq!(registry.requests(), []);
    install(&server, &["lodahs"]).ok();
    assert_eq!(require(&server, "lodahs"), "lodahs@1.0.0");
}

#[test]
fn each_package_gets_its_own_result_and_jobs_only_read_them() {
    let Some((setup, registry)) = with_registry("") else { return };
    for (name, version) in [("old", "1.0.0"), ("old", "2.0.0"), ("@team/tool", "1.0.0"), ("later", "1.0.0")] {
        registry.publish(name, version);
    }
    let server = setup.start();
    let reply = install(&server, &["old@^1", "absent", "@team/tool", "later@9"]);
    let results = reply["results"].as_array().unwrap();
    assert_eq!(results[0], json!({"package": "old@^1", "success": true, "error": null}));
    assert_eq!(Vec::from_iter(results.iter().map(|result| result["success"] == true)), [true, false, true, false]);
    assert_contains(results[1]["error"].as_str().unwrap(), "404");
    assert_contains(reply.error(), "No version matching \"9\"");

    install(&server, &["later"]).ok();
    assert_eq!(
        ["old", "@team/tool", "later"].map(|name| require(&server, name)),
        ["old@1.0.0", "@team/tool@1.0.0", "later@1.0.0"]
    );
    let write = run(&server, "require('fs').writeFileSync(require.resolve('old'), '')");
    assert_contains(write.error(), if server.tier() == "landlock" { "EACCES" } else { "EROFS" });
    install(&server, &["old@2"]).ok();
    assert_eq!(require(&server, "old"), "old@2.0.0");
}

#[test]
fn only_names_and_versions_are_accepted() {
    let Some((setup, registry)) = with_registry("") else { return };
    let url = format!("{}/a.tgz", registry.url);
    let asked = [
        &url,
        "",
        "-g",
        "--trust",
        ".",
        "../a",
        "/a",
        "~",
        "user/repo",
        "a.tgz",
        "a@.",
        "a@..",
        "a@~",
        "a@b.TGZ",
        "a@file:b",
        "a@npm:b",
        "a@user/repo",
        "git+ssh://a",
        "a b",
        "a;b",
        "$(a)",
        "a'b",
        "a\nb",
        "@scope",
        "@scope/../a",
    ];
    let reply = install(&setup.start(), &asked);
    assert_eq!(reply["results"].as_array().unwrap().len(), asked.len());
    for result in reply["results"].as_array().unwrap() {
        assert_contains(result["error"].as_str().unwrap(), "paths, URLs and flags are not accepted");
    }
    assert_eq!(registry.requests(), []);
}

#[test]
fn no_lifecycle_script_runs() {
    let Some((setup, registry)) = with_registry("") else { return };
    let scripts = json!({"preinstall": "touch ran", "install": "touch ran", "postinstall": "touch ran"});
    let manifest = json!({"name": "esbuild", "version": "1.0.0", "scripts": scripts, "hasInstallScript": true});
    registry.publish_on(&registry, manifest);
    setup.file("home/.npmrc", format!("registry={}\nignore-scripts=false", registry.url));

    let project = setup.file("control/package.json", r#"{"trustedDependencies": ["esbuild"]}"#).with_file_name("");
    Finished::of(setup.program("bun").args(["add", "esbuild"]).current_dir(&project), "").ok();
    assert!(project.join("node_modules/esbuild/ran").exists(), "left to itself, the client runs the script");

    let server = setup.start();
    install(&server, &["esbuild"]).ok();
    assert_eq!(server.bash("ls $NODE_PATH/esbuild").ok()["stdout"], "index.d.ts\nindex.js\npackage.json\n");
}

#[test]
fn settings_turn_installs_off_or_narrow_them() {
    for (settings, refusal, zod_installs) in [
        ("packages: { install: false }", "installs are turned off by `packages.install`", false),
        ("packages: { allow: [zod] }", "`lodash` is not in `packages.allow`, which has zod", true),
    ] {
        let Some((setup, registry)) = with_registry(settings) else { return };
        registry.publish("lodash", "1.0.0");
        registry.publish("zod", "1.0.0");
        let server = setup.start();
        assert_contains(install(&server, &["lodash@1"]).error(), refusal);
        assert_contains(run(&server, "require('lodash')").error(), refusal);
        assert_eq!(!install(&server, &["zod@1"]).is_error, zod_installs);
        assert!(!registry.was_asked_for("lodash"));
    }
    assert_contains(install(&setup("quickjs", "").start(), &["zod"]).error(), "npm packages need Bun");
}

#[test]
fn the_tunnel_reaches_the_registrys_download_host_and_no_other() {
    let Some((setup, registry)) = with_registry("") else { return };
    let (downloads, elsewhere) = (Registry::start(), Registry::start());
    registry.publish_on(&downloads, json!({"name": "far", "version": "1.0.0"}));
    elsewhere.publish("stray", "1.0.0");
    let dependencies = json!({"stray": format!("{}/stray/-/1.0.0.tgz", elsewhere.url)});
    registry.publish_on(&registry, json!({"name": "wanders", "version": "1.0.0", "dependencies": dependencies}));
    let server = setup.start();
    install(&server, &["far"]).ok();
    let host = elsewhere.url.trim_start_matches("http://");
    assert_contains(install(&server, &["wanders"]).error(), &format!("The installer was kept from {host}"));
    assert_eq!(elsewhere.requests(), []);
    assert_eq!(require(&server, "far"), "far@1.0.0");

    let allowed = setup.config(format!("packages: {{ hosts: ['{}'] }}", elsewhere.url)).start();
    install(&allowed, &["wanders"]).ok();
    assert!(elsewhere.was_asked_for("stray"));
}

#[test]
fn a_mirror_may_redirect_downloads_to_its_storage() {
    let Some((setup, registry)) = with_registry("") else { return };
    let storage = Registry::start();
    registry.publish("stored", "1.0.0");
    registry.move_archives_to(&storage);
    let host = registry.url.trim_start_matches("http:");
    setup.file("home/.npmrc", format!("registry={}\n{host}/:_authToken=token", registry.url));
    let server = setup.start();
    install(&server, &["stored"]).ok();
    assert_eq!(require(&server, "stored"), "stored@1.0.0");
    assert!(storage.requests().iter().all(|(_, login)| login.is_empty()), "{:?}", storage.requests());
}

#[test]
fn credentials_reach_the_registry_and_no_job() {
    const TOKEN: &str = "s3cret-token";
    let bearer = format!("Bearer {TOKEN}");
    // `user:s3cret-token`
    let basic = "Basic dXNlcjpzM2NyZXQtdG9rZW4=";
    for (place, text, login) in [
        (".npmrc", "\u{feff}; mine\r\nregistry = \"http://HOST\"\r\n//HOST/:_authToken=${TOKEN}\r\n", bearer.as_str()),
        (".npmrc", "registry=http://HOST/unused/\n@team:registry=http://user:s3cret-token@HOST/", basic),
        (".bunfig.toml", "[install]\nregistry = { url = 'http://HOST', token = '$TOKEN' }", &bearer),
        (
            ".bunfig.toml",
            "install.registry = 'http://HOST/unused/'\n[install.scopes]\nteam = 'http://user:s3cret-token@HOST'",
            basic,
        ),
        ("NPM_CONFIG_REGISTRY", "http://user:s3cret-token@HOST", basic),
    ] {
        let Some((setup, registry)) = with_registry("") else { return };
        registry.publish("@team/private", "1.0.0");
        let text = text.replace("HOST", registry.url.trim_start_matches("http://"));
        setup.file(&format!("home/{place}"), &text);
        let server = setup.env("TOKEN", TOKEN).env(place, &text).start();
        install(&server, &["@team/private"]).ok();
        assert_eq!(Vec::from_iter(registry.requests().into_iter().map(|(_, login)| login)), [login, login], "{text}");
        let failure = install(&server, &["@team/absent"]);
        let seen = server.bash("env; cat ~/.npmrc $NODE_PATH/../*; grep -r '' $NODE_PATH").text;
        assert_contains(&seen, "@team/private@1.0.0");
        assert!(!format!("{seen}{}", failure.error()).contains(TOKEN), "{text}");
    }
}

#[test]
fn a_private_registrys_certificate_is_checked_as_the_user_has_set() {
    if !has_bun() {
        return;
    }
    let (registry, certificate) = Registry::start_with_tls();
    registry.publish("secure", "1.0.0");
    for (setting, variable, trusted) in [("", "", false), ("cafile=FILE", "", true), ("", "NODE_EXTRA_CA_CERTS", true)]
    {
        let setup = setup("bun", "");
        let file = setup.file("authority.pem", &certificate);
        setup.file(
            "home/.npmrc",
            format!("registry={}\n{}", registry.url, setting.replace("FILE", file.to_str().unwrap())),
        );
        let setup = if variable.is_empty() { setup } else { setup.env(variable, file) };
        match install(&setup.start(), &["secure"]) {
            reply if trusted => drop(reply.ok()),
            reply => assert_contains(reply.error(), "SELF_SIGNED"),
        }
    }
}

#[test]
fn installs_go_through_the_users_proxy() {
    if !has_bun() {
        return;
    }
    let (registry, proxy) = Registry::start_behind_proxy("http://mirror.test");
    registry.publish("behind", "1.0.0");
    let start = |npmrc: &str, variable: &str| {
        let setup = with_resolver(setup("bun", "")).env(variable, &proxy);
        setup.file("home/.npmrc", npmrc);
        setup.start()
    };
    install(&start("registry=http://mirror.test", "HTTP_PROXY"), &["behind"]).ok();
    install(&start("registry=http://mirror.test\nproxy=${MINE}", "MINE"), &["behind"]).ok();

    // With no registry set, the client's own is asked for. This proxy refuses to connect to it.
    let refused = install(&start("", "HTTPS_PROXY"), &["behind"]);
    let (target, _) = registry.requests().pop().unwrap();
    let host = target.strip_suffix(":443").unwrap();
    assert_contains(refused.error(), &format!("https://{host} could not be reached: the server's parent proxy failed"));
}

#[test]
fn an_unreachable_registry_is_named() {
    let Some((setup, _)) = with_registry("") else { return };
    // Bound and not listening: the port is ours, and refuses.
    use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, getsockname, socket};
    let closed = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None).unwrap();
    let fd = std::os::fd::AsRawFd::as_raw_fd(&closed);
    bind(fd, &SockaddrIn::new(127, 0, 0, 1, 0)).unwrap();
    let url = format!("http://{}", getsockname::<SockaddrIn>(fd).unwrap());
    setup.file("home/.npmrc", format!("registry={url}"));
    assert_contains(
        install(&setup.start(), &["a", "b"]).error(),
        &format!("b: {url} could not be reached: Connection refused"),
    );
}

#[test]
fn installs_that_race_or_are_killed_leave_a_working_set() {
    let Some((setup, registry)) = with_registry("") else { return };
    let names = ["one", "two", "three", "four"];
    names.iter().chain(&["five"]).for_each(|name| registry.publish(name, "1.0.0"));
    let servers = [setup.start(), setup.start()];
    let send = |server: &Server, name| server.send("install_packages", json!({"packages": [name], "ecosystem": "npm"}));
    let racing: Vec<_> =
        names.iter().zip(servers.iter().cycle()).map(|(name, server)| (server, send(server, *name))).collect();
    racing.into_iter().for_each(|(server, pending)| drop(server.wait(pending).ok()));

    let cancelled = send(&servers[0], "stalls-first");
    wait_until("the first install is under way", || registry.was_asked_for(STALLS));
    assert_eq!(require(&servers[0], "one"), "one@1.0.0");
    servers[0].cancel(cancelled);
    let _killed = send(&servers[1], "stalls-second");
    wait_until("the second install is under way", || registry.was_asked_for("stalls-second"));
    servers[1].signal(nix::sys::signal::Signal::SIGKILL);

    install(&servers[0], &["five"]).ok();
    for name in names.iter().chain(&["five"]) {
        assert_eq!(require(&servers[0], name), format!("{name}@1.0.0"));
    }
}

#[test]
fn sets_that_no_server_uses_are_removed() {
    let Some((setup, registry)) = with_registry("") else { return };
    let names = ["one", "two", "three", "four"];
    names.iter().for_each(|name| registry.publish(name, "1.0.0"));
    for name in &names[..3] {
        setup.run(&["call", "install_packages", &json!({"packages": [name], "ecosystem": "npm"}).to_string()]).ok();
    }
    let server = setup.start();
    install(&server, &["four"]).ok();
    let sets = setup.data_dir().join("tenants/default/packages/npm/sets");
    wait_until("only the last two sets are left, beside the link", || std::fs::read_dir(&sets).unwrap().count() == 3);
    assert_eq!(require(&server, "one"), "one@1.0.0");
}
