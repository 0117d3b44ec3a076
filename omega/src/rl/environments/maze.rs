//! A grid with walls, a start and a goal.

use std::collections::VecDeque;

use omega::{Batch, Error, Random, Result};

use crate::rl::environment::Clock;
use crate::rl::spaces::write_one_hot;
use crate::rl::{Discrete, Environment, Finite, Observation, Step, check};

const GOAL_REWARD: f64 = 10.0;
const BUMP_REWARD: f64 = -1.0;
const STEP_REWARD: f64 = -0.01;
/// How often `random` scatters walls freely, before it keeps a way clear.
const FREE_TRIES: usize = 10;

omega::dims!(
    /// The axis with one place for each cell of a [`Maze`]. A network gets its size from [`Maze::cells`].
    pub Cells
);

/// A place in a [`Maze`]. A network sees it one-hot, as `[Batch, Cells]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    index: usize,
    width: usize,
    cells: usize,
}

impl Cell {
    /// The column, from 0 at the left.
    pub fn x(&self) -> usize {
        self.index % self.width
    }

    /// The row, from 0 at the top.
    pub fn y(&self) -> usize {
        self.index / self.width
    }
}

impl Finite for Cell {
    fn index(&self) -> usize {
        self.index
    }
}

impl Observation for Cell {
    type Shape = (Batch, Cells);

    fn write(&self, numbers: &mut Vec<f32>) {
        write_one_hot(self.index, self.cells, numbers);
    }
}

/// A grid world: walk from the start to the goal, which can always be reached.
///
/// The goal pays 10, a bump into a wall or the edge -1, and any other step -0.01. An episode is cut off after four
/// steps for each cell. A maze is [random](Self::random), or parsed or [read](Self::read) from a drawing:
///
/// ```
/// use omega::rl::Maze;
///
/// let maze: Maze = "
///     ..#.G
///     .##..
///     .....
///     #.#.#
///     S....".parse()?;
/// assert_eq!(maze.to_string(), Maze::default().to_string());
/// assert_eq!(maze.shortest_path().len(), 1 + 8);
/// # Ok::<(), omega::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Maze {
    width: usize,
    /// Row by row, from the top.
    walls: Vec<bool>,
    start: usize,
    goal: usize,
    position: usize,
    clock: Clock,
}

impl Default for Maze {
    /// A 5×5 maze whose shortest path has 8 moves.
    fn default() -> Self {
        "..#.G\n.##..\n.....\n#.#.#\nS....".parse().expect("the drawing is valid")
    }
}

impl Maze {
    /// Moves to the row above.
    pub const UP: Discrete<4> = Discrete(0);
    /// Moves to the next column.
    pub const RIGHT: Discrete<4> = Discrete(1);
    /// Moves to the row below.
    pub const DOWN: Discrete<4> = Discrete(2);
    /// Moves to the column before.
    pub const LEFT: Discrete<4> = Discrete(3);
    /// The most cells in a row or a column.
    pub const MAX_SIDE: usize = 1000;

    /// The maze, if its goal can be reached.
    pub(super) fn solvable(width: usize, walls: Vec<bool>, start: usize, goal: usize) -> Option<Self> {
        let clock = Clock::new(4 * walls.len());
        Some(Self { width, walls, start, goal, position: start, clock })
            .filter(|maze| !maze.shortest_path().is_empty())
    }

    /// A grid from the bottom left to the top right, in which the share `density` of the cells are walls.
    pub fn random(width: usize, height: usize, density: f64, seed: u64) -> Result<Self> {
        check("width", width, 1..=Self::MAX_SIDE)?;
        check("height", height, 1..=Self::MAX_SIDE)?;
        check("width * height", width * height, 2..)?;
        check("density", density, 0.0..=1.0)?;
        let (cells, mut random) = (width * height, Random::new(seed));
        let (count, room) = ((density * cells as f64).round() as usize, (width - 1) * (height - 1));
        if count > room {
            return Err(Error::Invalid(format!(
                "a density of {density} is {count} walls, but a grid of {width}×{height} with a way to its goal has room \
                 for {room}"
            )));
        }
        let (start, goal) = (cells - width, width - 1);
        let scatter = |way: &[usize], random: &mut Random| {
            let mut walls = vec![true; cells];
            way.iter().for_each(|&cell| walls[cell] = false);
            let mut places: Vec<usize> = (0..cells).filter(|&cell| walls[cell]).collect();
            random.shuffle(&mut places);
            places[count..].iter().for_each(|&cell| walls[cell] = false);
            Self::solvable(width, walls, start, goal)
        };
        if let Some(maze) = (0..FREE_TRIES).find_map(|_| scatter(&[start, goal], &mut random)) {
            return Ok(maze);
        }
        let mut goes_up = [vec![true; height - 1], vec![false; width - 1]].concat();
        random.shuffle(&mut goes_up);
        let mut staircase = vec![start];
        for (at, up) in goes_up.into_iter().enumerate() {
            staircase.push(if up { staircase[at] - width } else { staircase[at] + 1 });
        }
        Ok(scatter(&staircase, &mut random).expect("the staircase leads to the goal"))
    }

    /// Cuts episodes off after this many steps. Panics if that is 0.
    #[must_use]
    #[track_caller]
    pub fn time_limit(self, steps: usize) -> Self {
        Self { clock: Clock::new(steps), ..self }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.cells() / self.width
    }

    /// The number of cells, walls included: the size of [`Cells`].
    pub fn cells(&self) -> usize {
        self.walls.len()
    }

    /// Where each episode starts.
    pub fn start(&self) -> Cell {
        self.cell(self.start)
    }

    /// Where an episode ends.
    pub fn goal(&self) -> Cell {
        self.cell(self.goal)
    }

    /// Whether this place is a wall, or lies outside.
    pub fn is_wall(&self, x: usize, y: usize) -> bool {
        x >= self.width || y >= self.height() || self.walls[y * self.width + x]
    }

    /// A shortest path, with the start and the goal.
    pub fn shortest_path(&self) -> Vec<Cell> {
        let mut toward_goal = vec![None; self.cells()];
        let mut frontier = VecDeque::from([self.goal]);
        while let Some(cell) = frontier.pop_front() {
            for neighbour in (0..4).filter_map(|action| self.neighbour(cell, Discrete(action))) {
                if neighbour != self.goal && toward_goal[neighbour].is_none() {
                    toward_goal[neighbour] = Some(cell);
                    frontier.push_back(neighbour);
                }
            }
        }
        let first = toward_goal[self.start].and(Some(self.start));
        std::iter::successors(first, |&cell| toward_goal[cell]).map(|index| self.cell(index)).collect()
    }

    /// The return of a shortest path.
    pub fn best_return(&self) -> f64 {
        // Summed as an episode's rewards are, so that a perfect episode has exactly this return.
        (2..self.shortest_path().len()).map(|_| STEP_REWARD).sum::<f64>() + GOAL_REWARD
    }

    fn cell(&self, index: usize) -> Cell {
        Cell { index, width: self.width, cells: self.cells() }
    }

    fn neighbour(&self, index: usize, action: Discrete<4>) -> Option<usize> {
        let (right, down) = [(0, -1), (1, 0), (0, 1), (-1, 0)][action.index()];
        let (x, y) =
            (self.cell(index).x().checked_add_signed(right)?, self.cell(index).y().checked_add_signed(down)?);
        (!self.is_wall(x, y)).then_some(y * self.width + x)
    }
}

impl Environment for Maze {
    type Observation = Cell;
    type Action = Discrete<4>;

    fn reset(&mut self, _seed: u64) -> Result<Cell> {
        self.position = self.start;
        self.clock.start();
        Ok(self.start())
    }

    fn step(&mut self, action: Discrete<4>) -> Result<Step<Cell>> {
        self.clock.check()?;
        let next = self.neighbour(self.position, action);
        let reward =
            next.map_or(BUMP_REWARD, |next| if next == self.goal { GOAL_REWARD } else { STEP_REWARD });
        self.position = next.unwrap_or(self.position);
        Ok(self.clock.tick(self.cell(self.position), reward, self.position == self.goal))
    }
}
