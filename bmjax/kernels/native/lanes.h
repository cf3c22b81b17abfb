// What `FloatSweep`, `Int8Sweep` and `TermSweep` share: one chain in each SIMD lane.
// Every update sums its local field h_p = b_p + Σ_q w_pq s_q from scratch.
#pragma once

#include <array>

#include "graph.h"

// A block of chains whose states have the shape (positions, LANES). `Sweep` is the derived class,
// which does the updates.
template <class Sweep, class State>
class ChainLanes {
 public:
  static constexpr int MAX_CHAINS = LANES, VECTORS = LANES / WIDTH, TILE = 4;
  using Row = std::array<Floats, VECTORS>;  // One number for each chain.

  void cycle(int64_t number, int stage, bool track_energy) {
    start_cycle(number, stage);
    Sweep& derived = static_cast<Sweep&>(*this);
    for (int g : problem_.group_order) {
      const Group& group = problem_.groups[g];
      if (group.turn < 0) break;
      if constexpr (std::is_same_v<State, float>)
        if (group.has_one_hot_units) {
          derived.sweep_categorical(group, track_energy);
          continue;
        }
      if (problem_.update == METROPOLIS_UPDATE)
        track_energy ? derived.template sweep<true, true>(group)
                     : derived.template sweep<true, false>(group);
      else
        track_energy ? derived.template sweep<false, true>(group)
                     : derived.template sweep<false, false>(group);
    }
    energies_current_ &= track_energy;
  }

  // The energies, E = -Σ_p s_p (b_p + h_p) / 2. They are summed only if asked to `recompute`, or if
  // a cycle has not tracked them.
  const double* energies(bool recompute) {
    if (recompute || !energies_current_) {
      std::fill_n(energies_, LANES, 0);
      for (const Group& group : problem_.groups)
        for (int tile = group.begin; tile < group.end; tile += TILE) {
          const std::array<Row, TILE> sums = static_cast<Sweep*>(this)->tile_neighbour_sums(tile);
          Row terms = {};
          for (int k = 0; k < TILE; k++)
            for (int v = 0; v < VECTORS; v++)
              terms[v] += load_as_floats(&states_[at(tile + k) + v * WIDTH]) *
                          (sums[k][v] + 2 * biases_[tile + k]);
          lower_energies(terms, 0.5 / on_value_);
        }
    }
    energies_current_ = true;
    return energies_;
  }

  void save_best(const bool* improved) {
    State is_improved[LANES];
    for (int lane = 0; lane < LANES; lane++) is_improved[lane] = lane < count_ && improved[lane];
    const State* __restrict states = states_.data();
    State* __restrict best = best_.data();
    for (int64_t row = 0, end = at(problem_.positions); row < end; row += LANES)
#pragma GCC unroll 1
      for (int lane = 0; lane < LANES; lane++) {
        const State current = states[row + lane], previous_best = best[row + lane];
        best[row + lane] = is_improved[lane] ? current : previous_best;
      }
  }

  void write(const Table<float>& to, bool best) const {
    const float on = on_value_;
    const State* from = (best ? best_ : states_).data();
    float* rows[LANES];
    for (int lane = 0; lane < count_; lane++) rows[lane] = to[problem_.place[first_ + lane]];
    for_each_cell(count_, [&](int lane, int i, int64_t cell) { rows[lane][i] = from[cell] / on; });
  }

 protected:
  // A unit that is on is stored as `on`. Spare lanes repeat the last chain.
  ChainLanes(const Problem& problem, const Graph& graph, const std::vector<float>& biases,
             int64_t first, int count, State on, int spare_rows)
      : problem_(problem),
        graph_(graph),
        biases_(biases.data()),
        first_(first),
        count_(count),
        on_value_(on),
        states_(at(problem.positions) + at(spare_rows)),
        best_(problem.best_states ? at(problem.positions) : 0),
        free_(at(problem.positions)) {
    State *states = states_.data(), *free = free_.data();
    std::fill_n(states, at(problem.positions) + at(spare_rows), 0);
    for_each_cell(LANES, [&](int lane, int i, int64_t cell) {
      states[cell] = on * State(problem.states[chain(lane)][i]);
    });
    for (int lane = 0; lane < LANES; lane++) {
      for (const Group& group : problem.groups) {
        const int8_t* clamp_row = problem.clamp[chain(lane)] + group.first_index;
        if (group.turn >= 0 && (!lane || problem.clamp.stride))
          clamped_ |= std::count(clamp_row, clamp_row + group.size, -1) < group.size;
      }
    }
    if (clamped_)
      for_each_cell(LANES, [&](int lane, int i, int64_t cell) {
        free[cell] = problem.clamp[chain(lane)][i] < 0;
      });
    if (problem.best_states) std::copy_n(states, at(problem.positions), best_.data());
  }

  static int64_t at(int p) { return int64_t(p) * LANES; }
  int64_t chain(int lane) const { return first_ + std::min(lane, count_ - 1); }

  void start_cycle(int64_t number, int stage) {
    for (int lane = 0; lane < LANES; lane++) {
      cycle_keys_[lane] = stream_key(problem_.key(chain(lane)), number, THRESHOLDS);
      keys_[lane / WIDTH].set(lane % WIDTH, cycle_keys_[lane]);
      temperatures_[lane] = problem_.temperature(chain(lane), stage);
    }
  }

  // A mask of the lanes of vector `v` in which position `p` may move: all free ones, or one `lane`.
  Ints is_free(int p, int v, int lane) const {
    const Ints free = clamped_ ? load_as_floats(&free_[at(p) + v * WIDTH]) != 0 : ~Ints{};
    return lane == ALL_LANES ? free : free & (Ints(iota()) == lane - v * WIDTH);
  }

  // Draw a unit from softmax(h / T), with one uniform number and a running sum. `values_` has its
  // local fields. A unit of one entry is binary, so it has a further value, with no entry on.
  // Returns the fall in energy.
  __attribute__((always_inline)) Row draw_categorical(int first, int width, uint32_t counter,
                                                      int lane) {
    Value* values = values_.data();
    Row falls = {};
    for (int v = 0; v < VECTORS; v++) {
      float* cells = &states_[at(first) + v * WIDTH];
      const Floats beta = 1 / load<Floats>(temperatures_ + v * WIDTH);
      Floats max_field = splat(width == 1 ? 0 : -INF), total{};
      for (int k = 0; k < width; k++)
        max_field = maximum(is_free(first + k, v, lane) ? values[k].fields[v] : -INF, max_field);
      for (int k = 0; k < width; k++) {
        const Floats weight = exponential((values[k].fields[v] - max_field) * beta);
        values[k].running_sum = total += is_free(first + k, v, lane) ? weight : 0;
      }
      if (width == 1) total += exponential(-max_field * beta);
      const Floats level = total * uniform(keys_[v].words(counter) >> 1);
      Ints has_passed{};
      for (int k = 0; k < width; k++) {
        const Ints passes = values[k].running_sum > level;
        const Floats old = load<Floats>(cells + at(k)), drawn = passes & ~has_passed ? splat(1) : 0;
        const Floats updated = is_free(first + k, v, lane) ? drawn : old;
        store(cells + at(k), updated), has_passed = passes;
        falls[v] += (updated - old) * values[k].fields[v];
      }
    }
    return falls;
  }

  // Call `visit(lane, index, cell of the states)` for all entries, in a cache-friendly order.
  template <class Visit>
  void for_each_cell(int lanes, Visit visit) const {
    const int *position = problem_.position.data(), size = problem_.size;
    for (int from = 0; from < size; from += 64)
      for (int lane = 0; lane < lanes; lane++)
        for (int i = from, to = std::min(size, from + 64); i < to; i++)
          visit(lane, i, at(position[i]) + lane);
  }

  static void add_weighted(Row& sums, float weight, const State* states) {
    for (int v = 0; v < VECTORS; v++) sums[v] += weight * load_as_floats(states + v * WIDTH);
  }

  // Σ_q w_pq s_q: the local field without its bias.
  Row neighbour_sum(const State* states, int p) const {
    Row sums[2] = {};
    auto [edge, last] = graph_.of(p);
    for (; last - edge >= 2; edge += 2)
      for (int k = 0; k < 2; k++) add_weighted(sums[k], edge[k].weight, states + at(edge[k].other));
    if (edge < last) add_weighted(sums[0], edge->weight, states + at(edge->other));
    for (int v = 0; v < VECTORS; v++) {
      sums[0][v] += sums[1][v];
      if (sizeof(State) == 1) sums[0][v] /= float(on_value_);
    }
    return sums[0];
  }

  std::array<Row, TILE> tile_neighbour_sums(int tile) const {
    std::array<Row, TILE> sums;
    for (int k = 0; k < TILE; k++) sums[k] = neighbour_sum(states_.data(), tile + k);
    return sums;
  }

  void lower_energies(const Row& falls, double factor = 1) {
    float fall_by_lane[LANES];
    store(fall_by_lane, falls);
#pragma GCC unroll 1
    for (int lane = 0; lane < LANES; lane++) energies_[lane] -= factor * fall_by_lane[lane];
  }

  // One value of the categorical unit that is being drawn.
  struct Value {
    Row fields;
    Floats running_sum;
  };
  static constexpr int ALL_LANES = -1;

  const Problem& problem_;
  const Graph& graph_;
  const float* biases_;
  const int64_t first_;
  const int count_;
  const State on_value_;
  Buffer<State> states_, best_, free_;
  bool clamped_ = false, energies_current_ = false;
  uint64_t cycle_keys_[LANES];
  Keys keys_[VECTORS] = {};
  float temperatures_[LANES];
  double energies_[LANES] = {};
  std::vector<Value> values_;
};

// A mask of the lanes whose unit is on after its update.
template <bool METROPOLIS>
inline Ints is_on_after_update(Floats fields, Floats threshold, Floats old) {
  if (METROPOLIS) threshold = old != 0 ? threshold : -threshold;
  return fields > threshold;
}
