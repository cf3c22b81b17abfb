// Sequential sweeps of binary units with a chain in each lane. Every update adds up its neighbours.
#pragma once

#include <array>

#include "graph.h"

// A block of chains whose states are `State`s, (positions, LANES). `Sweep` does the updates.
template <class Sweep, class State>
class Lanes {
 public:
  static constexpr int MOST_CHAINS = LANES, VECTORS = LANES / WIDTH, TILE = 4;
  using Row = std::array<Floats, VECTORS>;  // a number for each chain

  void cycle(int64_t number, int stage, bool track) {
    for (int lane = 0; lane < LANES; lane++) {
      cycle_keys_[lane] = stream_key(chain_keys_[lane], number, THRESHOLDS);
      keys_[lane / WIDTH].set(lane % WIDTH, cycle_keys_[lane]);
      temperatures_[lane] = problem_.temperature(chain(lane), stage);
    }
    Sweep& own = static_cast<Sweep&>(*this);
    for (int g : problem_.turns) {
      const Group& group = problem_.groups[g];
      if (group.turn < 0) break;
      if (problem_.metropolis)
        track ? own.template sweep<true, true>(group) : own.template sweep<true, false>(group);
      else
        track ? own.template sweep<false, true>(group) : own.template sweep<false, false>(group);
    }
    current_ &= track;
  }

  // The energies. They follow the flips, unless `afresh`.
  const double* energies(bool afresh) {
    if (afresh || !current_) {
      std::fill_n(energies_, LANES, 0);
      for (const Group& group : problem_.groups)
        for (int tile = group.begin; tile < group.end; tile += TILE) {
          const std::array<Row, TILE> sums = static_cast<Sweep*>(this)->pulls(tile);
          Row terms = {};
          for (int k = 0; k < TILE; k++)
            for (int v = 0; v < VECTORS; v++)
              terms[v] += load_as_floats(&states_[at(tile + k) + v * WIDTH]) *
                          (sums[k][v] + 2 * biases_[tile + k]);
          lower_energies(terms, 0.5 / on_);
        }
    }
    current_ = true;
    return energies_;
  }

  void keep(const bool* better) {
    State chosen[LANES];
    for (int lane = 0; lane < LANES; lane++) chosen[lane] = lane < count_ && better[lane];
    const State* __restrict now = states_.data();
    State* __restrict best = best_.data();
    for (int64_t row = 0, end = at(problem_.positions); row < end; row += LANES)
#pragma GCC unroll 1
      for (int lane = 0; lane < LANES; lane++) {
        const State a = now[row + lane], b = best[row + lane];
        best[row + lane] = chosen[lane] ? a : b;
      }
  }

  void write(const Table<float>& to, bool best) const {
    const float on = on_;
    const State* from = (best ? best_ : states_).data();
    by_index(count_,
             [&](int lane, int i, int64_t cell) { to[first_ + lane][i] = from[cell] / on; });
  }

 protected:
  // A state that is on is `on`. Spare lanes repeat the last chain.
  Lanes(const Problem& problem, const Graph& graph, const std::vector<float>& biases, int64_t first,
        int count, State on, int spare_rows)
      : problem_(problem),
        graph_(graph),
        biases_(biases.data()),
        first_(first),
        count_(count),
        on_(on),
        states_(at(problem.positions) + at(spare_rows)),
        best_(problem.best_states ? at(problem.positions) : 0),
        free_(at(problem.positions)) {
    State *states = states_.data(), *free = free_.data();
    std::fill_n(states, at(problem.positions) + at(spare_rows), 0);
    by_index(LANES, [&](int lane, int i, int64_t cell) {
      states[cell] = on * State(problem.states[chain(lane)][i]);
    });
    for (int lane = 0; lane < LANES; lane++) {
      chain_keys_[lane] = problem.key(chain(lane));
      for (const Group& group : problem.groups) {
        const int8_t* known = problem.clamp[chain(lane)] + group.first_index;
        if (group.turn >= 0 && (!lane || problem.clamp.stride))
          clamped_ |= std::count(known, known + group.size, -1) < group.size;
      }
    }
    if (clamped_)
      by_index(LANES, [&](int lane, int i, int64_t cell) {
        free[cell] = problem.clamp[chain(lane)][i] < 0;
      });
    if (problem.best_states) std::copy_n(states, at(problem.positions), best_.data());
  }

  static int64_t at(int p) { return int64_t(p) * LANES; }
  int64_t chain(int lane) const { return first_ + std::min(lane, count_ - 1); }

  template <class Visit>
  void by_index(int lanes, Visit visit) const {
    const int *position = problem_.position.data(), size = problem_.size;
    for (int from = 0; from < size; from += 64)
      for (int lane = 0; lane < lanes; lane++)
        for (int i = from, to = std::min(size, from + 64); i < to; i++)
          visit(lane, i, at(position[i]) + lane);
  }

  static void add(Row& sums, float weight, const State* states) {
    for (int v = 0; v < VECTORS; v++) sums[v] += weight * load_as_floats(states + v * WIDTH);
  }

  // The part of a gap that comes from the neighbours.
  Row pull(const State* states, int p) const {
    Row sums[2] = {};
    auto [edge, last] = graph_.of(p);
    for (; last - edge >= 2; edge += 2)
      for (int k = 0; k < 2; k++) add(sums[k], edge[k].weight, states + at(edge[k].other));
    if (edge < last) add(sums[0], edge->weight, states + at(edge->other));
    for (int v = 0; v < VECTORS; v++) {
      sums[0][v] += sums[1][v];
      if (sizeof(State) == 1) sums[0][v] /= float(on_);
    }
    return sums[0];
  }

  std::array<Row, TILE> pulls(int tile) const {
    std::array<Row, TILE> sums;
    for (int k = 0; k < TILE; k++) sums[k] = pull(states_.data(), tile + k);
    return sums;
  }

  void lower_energies(const Row& falls, double factor = 1) {
    float own[LANES];
    store(own, falls);
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) energies_[lane] -= factor * own[lane];
  }

  const Problem& problem_;
  const Graph& graph_;
  const float* biases_;
  const int64_t first_;
  const int count_;
  const State on_;
  Buffer<State> states_, best_, free_;
  bool clamped_ = false, current_ = false;
  uint64_t chain_keys_[LANES], cycle_keys_[LANES];
  Keys keys_[VECTORS] = {};
  float temperatures_[LANES];
  double energies_[LANES] = {};
};

// Which units are on after their update.
template <bool METROPOLIS>
inline Ints decide(Floats gaps, Floats threshold, Floats old) {
  if (METROPOLIS) threshold = old != 0 ? threshold : -threshold;
  return gaps > threshold;
}
