//! Mazes: their rules, their drawings and random ones.

use std::fs;

use omega::rl::{Environment, Maze};

use crate::assert_refused;

fn walls(maze: &Maze) -> Vec<(usize, usize)> {
    let places = (0..maze.height()).flat_map(|y| (0..maze.width()).map(move |x| (x, y)));
    places.filter(|&(x, y)| maze.is_wall(x, y)).collect()
}

#[test]
fn the_default_maze_has_its_walls_and_rewards() {
    let mut maze = Maze::default();
    assert_eq!(walls(&maze), [(2, 0), (1, 1), (2, 1), (0, 3), (2, 3), (4, 3)]);
    let mut path = vec![maze.reset(0).unwrap()];
    let (up, right, down, left) = (Maze::UP, Maze::RIGHT, Maze::DOWN, Maze::LEFT);
    for bump in [up, down, left] {
        let step = maze.step(bump).unwrap();
        assert_eq!((step.observation.x(), step.observation.y(), step.reward), (0, 4, -1.0));
    }
    let steps = [right, up, up, right, right, right, up, up].map(|action| maze.step(action).unwrap());
    assert!(steps[..7].iter().all(|step| step.reward == -0.01 && !step.is_last()));
    let last = steps[7];
    assert_eq!(
        (last.observation.x(), last.observation.y(), last.reward, last.terminated),
        (4, 0, 10.0, true)
    );
    assert_eq!(maze.best_return(), steps.iter().map(|step| step.reward).sum::<f64>());
    path.extend(steps.map(|step| step.observation));
    assert_eq!(maze.draw(&path), "..#.G\n.##.^\n.>>>^\n#^#.#\nS^...");
}

#[test]
fn a_drawing_reads_the_same_however_it_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("maze.txt");
    for text in [
        "#####\n#S.G#\n#####",
        "\u{feff}#####\r\n#S.G#\r\n#####\r\n",
        "#####\r#S.G#\r#####\r",
        "\n  #####  \n\n\t#s.g#\n#####\n\n",
        "  #####\n  #S G#\n  #####",
    ] {
        fs::write(&path, text).unwrap();
        assert_eq!(Maze::read(&path).unwrap().to_string(), "#####\n#S.G#\n#####", "{text:?}");
    }
    for (bytes, problem) in [
        (b"S\0G\0".to_vec(), "maze.txt: line 1 is not UTF-8"),
        (b"S?G".to_vec(), "maze.txt: line 1, column 2"),
        (vec![b'.'; 5_000_000], "maze.txt: the maze is too large"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert_refused(Maze::read(&path), problem);
    }
    fs::write(&path, b"S\0G\0").unwrap();
    assert_eq!(Maze::read_as(&path, "utf-16le").unwrap().to_string(), "SG");
    assert_refused(Maze::read(folder.path().join("missing.txt")), "missing.txt");
}

#[test]
fn a_malformed_drawing_is_refused_with_the_place() {
    for (drawing, problem) in [
        (" \n", "the maze is empty"),
        ("S..\n\n.G", "the row on line 3 is 2 wide, but the one on line 1 is 3"),
        ("S.\n  x.", "line 2, column 3: 'x' is not a wall"),
        ("..G", "no start"),
        ("S..", "no goal"),
        ("S.\nSG", "line 2, column 1: a second start, after the one on line 1"),
        ("SGG", "line 1, column 3: a second goal"),
        ("S#\n#G", "walls cut the goal on line 2 off from the start"),
        ("S . G", "line 1, column 2: a space could be floor or padding"),
        (" S #\n# G", "line 1, column 3: a space could be floor or padding"),
        (&"S".repeat(1001), "too large"),
        (&".\n".repeat(1001), "too large"),
    ] {
        assert_refused(drawing.parse::<Maze>(), problem);
    }
}

#[test]
fn a_random_grid_has_its_density_and_a_way_through() {
    for seed in 0..20 {
        for (density, count) in [(0.0, 0), (0.25, 12), (0.5, 24), (0.73, 35)] {
            let maze = Maze::random(8, 6, density, seed).unwrap();
            assert_eq!(walls(&maze).len(), count);
            let path: Vec<_> = maze.shortest_path().iter().map(|cell| (cell.x(), cell.y())).collect();
            assert_eq!((path[0], path[path.len() - 1]), ((0, 5), (7, 0)));
            for &[(x, y), (next_x, next_y)] in path.array_windows() {
                assert!(x.abs_diff(next_x) + y.abs_diff(next_y) == 1 && !maze.is_wall(next_x, next_y));
            }
        }
    }
    let drawing = |seed| Maze::random(8, 6, 0.3, seed).unwrap().to_string();
    assert_eq!(drawing(1), drawing(1));
    assert_ne!(drawing(1), drawing(2));
    assert_eq!(Maze::random(1, 2, 0.0, 0).unwrap().to_string(), "G\nS");
    assert_refused(
        Maze::random(8, 6, 0.75, 0),
        "36 walls, but a grid of 8×6 with a way to its goal has room for 35",
    );
    assert_refused(Maze::random(8, 6, f64::NAN, 0), "`density`");
    assert_refused(Maze::random(1, 1, 0.0, 0), "`width * height`");
}
