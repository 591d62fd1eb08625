//! Jobs work on the project and on a plain copy alike, between a person's edits, restarts, resets and undos.

use std::fs;
use std::path::{Path, PathBuf};

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};

use super::{Fixture, changes, diff, inside, projects, shell, snapshot};
use crate::support::Server;

const TREE: &str = "rm -r ./*; for top in a b 'd d'; do mkdir -p \"$top\"/{a,b/c}; for file in c a/a a/b b/c/a 'b/d d'
    do seq 9 > \"$top/$file\"; done; done; ln -s a/b c";

#[test]
fn random_operations_and_a_commit_give_what_a_plain_copy_does() {
    // HEIMDALL_TEST_SEEDS asks for a longer run.
    for seed in 0..std::env::var("HEIMDALL_TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        projects().for_each(|project| play(&project, seed));
    }
}

fn play(project: &Fixture, seed: u64) {
    let (mut dice, plain) = (StdRng::seed_from_u64(seed), project.setup.workspace().join("plain"));
    project.outside(&format!("{TREE}; cp -a . {}", plain.display()));
    project.setup.workspace_file("operations.py", include_str!("operations.py"));
    let (mut server, mut real) = (project.start(), project.snapshot());
    let operate = |server: &Server, round: u64, count: u32| {
        print!("{}", inside(server, &format!("python3 -IS $WORKSPACE/operations.py {} {count}", seed * 100 + round)));
    };
    for round in 0..8 {
        operate(&server, round, 6);
        assert_eq!(project.snapshot(), real, "seed {seed}");
        let interlude = dice.random_range(0..8);
        println!("seed {seed}, round {round}, interlude {interlude}");
        match interlude {
            0..=3 => {
                if interlude == 0 {
                    server.close_stdin();
                    server.wait_for_exit();
                }
                (0..3)
                    .for_each(|edit| edit_as_the_person(&mut dice, &project.real, &plain, &format!("{round}-{edit}")));
                if interlude == 0 {
                    server = project.start();
                }
            }
            4 | 5 if !changes(&server).is_empty() => {
                project.command(&[if interlude == 4 { "reset" } else { "commit" }]).ok();
                assert_eq!(diff(&server).text, "No changes are staged.\n");
                let look = "find . -mindepth 1 -printf '%p %y %m\\n' -type f -exec cksum {} + | sort";
                assert_eq!(inside(&server, look), project.outside(look));
                project.command(&["undo"]).ok();
                assert_eq!(project.snapshot(), real, "seed {seed}");
            }
            6 => {
                project.command(&["commit"]).ok();
                assert_eq!(project.snapshot(), snapshot(&plain), "seed {seed}");
            }
            _ => {}
        }
        real = project.snapshot();
    }
    operate(&server, 99, 0);
    project.setup.file("staged.diff", project.command(&["diff"]).ok());
    project.outside("cp -a . ../patched");
    shell(&project.setup.root().join("patched"), "git apply --allow-empty ../staged.diff");
    project.command(&["commit"]).ok();
    assert_eq!(project.snapshot(), snapshot(&plain), "seed {seed}");
    // A diff has no folders, and of a mode only one bit.
    let contents = |root: &Path| {
        let files = snapshot(root).into_iter().filter(|(_, what)| !what.ends_with(" folder"));
        Vec::from_iter(files.map(|(path, what)| (path, what[..1].to_owned(), what[4..].to_owned())))
    };
    assert_eq!(contents(&project.setup.root().join("patched")), contents(&plain), "seed {seed}");
}

/// Makes an edit that conflicts with nothing, in the real project and in the plain copy.
fn edit_as_the_person(dice: &mut StdRng, real: &Path, plain: &Path, mark: &str) {
    let (theirs, ours) = (snapshot(real), snapshot(plain));
    let Some((path, what)) = theirs.iter().choose(dice) else { return };
    println!("the person works on {path:?}");
    if what.ends_with(" folder") {
        let way = Vec::from_iter(path.ancestors().filter(|folder| *folder != Path::new("")).map(PathBuf::from));
        if way.iter().all(|folder| ours.get(folder).is_none_or(|what| what.ends_with(" folder"))) {
            for folder in way.iter().rev().filter(|folder| !ours.contains_key(*folder)) {
                fs::create_dir(plain.join(folder)).unwrap();
                fs::set_permissions(plain.join(folder), real.join(folder).metadata().unwrap().permissions()).unwrap();
            }
            [real, plain].iter().for_each(|root| fs::write(root.join(path).join(mark), mark).unwrap());
        }
    } else if ours.get(path) == Some(what) {
        let stays = dice.random();
        for file in [real, plain].map(|root| root.join(path)) {
            fs::remove_file(&file).unwrap();
            if stays {
                fs::write(file, mark).unwrap();
            }
        }
    }
}
