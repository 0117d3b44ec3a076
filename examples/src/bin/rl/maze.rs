//! Mazes, by DQN or a table.

use std::path::PathBuf;

use omega::prelude::*;
use omega::rl::{Agent, Cell, Cells, Dqn, Maze, QLearning};
use omega::{Error, Result};
use omega_examples::Common;
use serde_json::Value;

use crate::lesson::{Lesson, Plan};

/// DQN sees a cell one-hot, so its work and its replay buffer grow with the maze.
const DQN_CELLS: usize = 400;

network! {
    struct ActionValues: [Batch, Cells] -> [Batch, 4] {
        fc: LinearOf<Cells, dim![64]>, Relu, out: Linear<_, 4>,
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    Dqn,
    QLearning,
}

#[derive(clap::Args)]
pub struct Args {
    /// How to learn
    #[arg(long, default_value = "dqn")]
    agent: Method,
    /// A drawing of a maze: # is a wall, . is floor, S the start and G the goal [default: a 5×5 maze]
    #[arg(long, value_name = "FILE")]
    maze: Option<PathBuf>,
    /// That file's encoding
    #[arg(long, default_value = "utf-8")]
    encoding: String,
    /// A grid world of this many cells a side, with random walls
    #[arg(long, conflicts_with = "maze")]
    size: Option<usize>,
    /// The share of the grid world's cells that are walls
    #[arg(long, default_value_t = 0.25, requires = "size")]
    density: f64,
    #[command(flatten)]
    lesson: Lesson,
}

pub fn run(args: &Args, common: &Common) -> Result<Value> {
    let maze = match (&args.maze, args.size) {
        (Some(file), _) => Maze::read_as(file, &args.encoding)?,
        (None, Some(size)) => Maze::random(size, size, args.density, common.seed)?,
        (None, None) => Maze::default(),
    };
    let cells = maze.cells() as u64;
    let plan = |title, steps| Plan {
        title,
        steps,
        validate_every: 10 * cells,
        validation_episodes: 1,
        solved: maze.best_return(),
        falling_lr: None,
    };
    match args.agent {
        Method::Dqn if maze.cells() > DQN_CELLS => Err(Error::Invalid(format!(
            "this maze has {cells} cells, and DQN is set up for at most {DQN_CELLS}: use --agent q-learning"
        ))),
        Method::Dqn => {
            let network: ActionValues =
                Init::seed(common.seed).device(common.device).size(Cells, maze.cells()).build()?;
            let mut agent = Dqn::new(maze.clone(), network, Adam::new(2e-3))
                .warmup(20 * cells)
                .target_every(100)
                .discount(0.95)
                .exploration(1.0, 0.1, 200 * cells);
            solve(&mut agent, &maze, &plan("DQN in a maze", 2_000 * cells), &args.lesson, common)
        }
        Method::QLearning => {
            // A maze has no chance in it, so each new estimate can replace the old. Hoping for the goal's reward
            // everywhere keeps the agent looking until no shorter path is left.
            let mut agent = QLearning::new(maze.clone(), 1.0).discount(1.0).initial_value(10.0).exploration(
                0.1,
                0.0,
                50 * cells,
            );
            solve(&mut agent, &maze, &plan("Q-learning in a maze", 2_000 * cells), &args.lesson, common)
        }
    }
}

fn solve(
    agent: &mut impl Agent<Environment = Maze>,
    maze: &Maze,
    plan: &Plan,
    lesson: &Lesson,
    common: &Common,
) -> Result<Value> {
    let mut report = lesson.teach(agent, plan, common.seed)?;
    let episode = agent.play(0)?;
    let path = &episode.observations;
    report["reached_goal"] = episode.terminated.into();
    report["moves"] = episode.actions.len().into();
    report["fewest_moves"] = (maze.shortest_path().len() - 1).into();
    report["path"] = format!("{}{}", if common.json { "" } else { "\n" }, maze.draw(path)).into();
    if let Some(out) = &lesson.training.out {
        omega::io::write_file(out.join("maze.svg"), picture(maze, path))?;
    }
    Ok(report)
}

/// The maze and the path as SVG, with one unit for each cell.
fn picture(maze: &Maze, path: &[Cell]) -> String {
    let (width, height) = (maze.width(), maze.height());
    let places = (0..height).flat_map(|y| (0..width).map(move |x| (x, y)));
    let walls: String =
        places.filter(|&(x, y)| maze.is_wall(x, y)).map(|(x, y)| format!("M{x} {y}h1v1h-1z")).collect();
    let points: String = path.iter().map(|cell| format!("{}.5,{}.5 ", cell.x(), cell.y())).collect();
    let mark = |letter, cell: Cell, colour| {
        let (x, y) = (cell.x(), cell.y());
        format!(
            r#"<circle cx="{x}.5" cy="{y}.5" r=".32" fill="{colour}"/><text x="{x}.5" y="{y}.64">{letter}</text>"#
        )
    };
    let (start, goal) = (mark('S', maze.start(), "#0072b2"), mark('G', maze.goal(), "#009e73"));
    let scale = 480.0 / width.max(height) as f64;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" viewBox="0 0 {width} {height}">
<title>The agent's path</title>
<rect width="{width}" height="{height}" fill="white" stroke="#333" stroke-width=".06"/>
<path d="{walls}" fill="#333"/>
<polyline points="{points}" fill="none" stroke="#e69f00" stroke-width=".16" stroke-linejoin="round"/>
<g fill="white" font-family="sans-serif" font-size=".4" text-anchor="middle">{start}{goal}</g>
</svg>
"##,
        scale * width as f64,
        scale * height as f64
    )
}
