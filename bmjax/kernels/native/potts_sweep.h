// Sequential Gibbs (heat-bath) sweeps of a dense Potts model.
//
// A state is stored as each unit's active entry, and a unit's local fields are the sum of those
// entries' rows of weights. They are summed for a window of units at once. The rows of a stretch of
// other units stay in cache while all the chains add them up. Then each unit of the window adds the
// rows of its neighbours there, and is drawn from softmax(h / T) with one uniform number.
#pragma once

#include "potts_weights.h"

template <class Weight>
class PottsSweep {
 public:
  static constexpr int MAX_CHAINS = 1024;

  PottsSweep(const Problem& problem, const PottsWeights<Weight>& weights, int64_t first, int count)
      : problem_(problem),
        weights_(weights),
        first_(first),
        count_(count),
        units_(weights.units.size()),
        active_(int64_t(count) * round_up(units_, BAND), problem.size),
        freedom_(int64_t(count) * units_),
        energies_(count) {
    std::vector<int> unit_of(problem.size);
    for (int u = 0; u < units_; u++) {
      const Unit& unit = weights.units[u];
      std::fill_n(&unit_of[unit.begin], unit.width, u);
      for (int c = 0, free = 0; c < count; c++) {
        const int8_t* clamp_row = problem.clamp[first + c] + unit.begin;
        if (!c || problem.clamp.stride) free = std::count(clamp_row, clamp_row + unit.width, -1);
        freedom_[int64_t(u) * count + c] = !free ? HELD : free < unit.width ? PARTLY_FREE : FREE;
      }
    }
    for (int c = 0; c < count; c++)
      for_each_above(0, problem.states[first + c], problem.size,
                     [&](int i) { active_[slot(c, unit_of[i])] = i; });
    is_clamped_ = std::count(freedom_.begin(), freedom_.end(), FREE) < int64_t(freedom_.size());
    if (problem.best_states) best_ = active_;
    int widest = 0;
    for (const Window& window : weights.windows) widest = std::max(widest, window.padded);
    // Fields are read in whole tiles, which may reach past the last chain and the last value.
    window_fields_ = Buffer<float>::of_zeros(int64_t(round_up(count, WIDTH)) * widest + 16);
    by_value_ = Buffer<float>(WIDTH * widest), running_sums_ = Buffer<float>(WIDTH * widest);
  }

  void cycle(int64_t number, int stage, bool) {
    for (const Window& window : weights_.windows) {
      if (problem_.groups[weights_.units[window.first_unit].group].turn < 0) break;
      if (is_clamped_ || window.first_unit == 0) list_moving_chains(window, number, stage);
      for (int u = window.first_unit; u < window.end_unit; u++) {
        const uint16_t* active = &active_[slot(0, u)];
        uint32_t* places = places_[u - window.first_unit];
        for (int m = 0; m < moving_count_; m++)
          places[m] = active[moving_[m] * BAND] - window.begin;
      }
      set_stride(window.padded);
      for (int first = 0; first < units_; first += STRETCH) add_stretch(window, first, 0);
      for (int u = window.first_unit; u < window.end_unit; u++)
        for (int from = 0; from < moving_count_; from += WIDTH) draw(u, from);
    }
  }

  // The energies. Updates keep them current, so they are summed only at first or to `recompute`.
  const double* energies(bool recompute) {
    if (std::exchange(energies_current_, true) && !recompute) return energies_.data();
    std::fill(energies_.begin(), energies_.end(), 0);
    for (int u = 0; u < units_; u++) {
      const Unit& unit = weights_.units[u];
      for (int c = 0; c < count_; c++) {
        const int value = active_[slot(c, u)] - unit.begin;
        if (value >= unit.width) continue;
        double sum = 0;
        for (int j = 0; j < u; j++) sum += weights_.row(unit, active_[slot(c, j)]).first[value];
        energies_[c] -= sum * weights_.step + (biases(unit, c) ? biases(unit, c)[value] : 0);
      }
    }
    return energies_.data();
  }

  void save_best(const bool* improved) {
    for (int c = 0; c < count_; c++)
      for (int u = 0; improved[c] && u < units_; u++) best_[slot(c, u)] = active_[slot(c, u)];
  }

  void write(const Table<float>& to, bool best) const {
    for (int c = 0; c < count_; c++) {
      float* state = to[problem_.place[first_ + c]];
      std::fill_n(state, problem_.size, 0);
      for (int u = 0; u < units_; u++)
        if (const int i = (best ? best_ : active_)[slot(c, u)]; i < problem_.size) state[i] = 1;
    }
  }

 private:
  using Unit = typename PottsWeights<Weight>::Unit;
  using Window = typename PottsWeights<Weight>::Window;
  enum Freedom : int8_t { HELD, PARTLY_FREE, FREE };
  static constexpr int BAND = PottsWeights<Weight>::ROWS_AT_ONCE;  // The units in a band.
  static constexpr int STRETCH = 3 * BAND;  // The units whose rows stay in cache together.

  // Where chain `c` keeps unit `u`. The order is (bands, chains, units of the band).
  size_t slot(size_t c, size_t u) const { return (u / BAND * count_ + c) * BAND + u % BAND; }

  const float* biases(const Unit& unit, int c) const {
    const Group& group = problem_.groups[unit.group];
    return group.biases ? group.biases[first_ + c] + (unit.begin - group.first_index) : nullptr;
  }

  // List the chains in which some unit of `window` is not held.
  void list_moving_chains(const Window& window, int64_t cycle, int stage) {
    moving_count_ = 0;
    for (int c = 0; c < count_; c++) {
      int u = window.first_unit;
      while (u < window.end_unit && freedom_[int64_t(u) * count_ + c] == HELD) u++;
      if (u == window.end_unit) continue;
      const int m = moving_count_++;
      const uint64_t key = stream_key(problem_.key(first_ + c), cycle, CATEGORIES);
      moving_[m] = c, low_keys_[m] = key, high_keys_[m] = key >> 32;
      temperatures_[m] = problem_.temperature(first_ + c, stage);
    }
  }

  // Make `row_offsets_` those of rows of this length.
  void set_stride(int stride) {
    if (std::exchange(stride_, stride) == stride) return;
    row_offsets_.resize(active_.size());
    for (size_t k = 0; k < active_.size(); k++) row_offsets_[k] = active_[k] * stride;
  }

  // Add the rows of a stretch of units to the fields of `window`, for its values from `from` on.
  // The first stretch starts the sums.
  template <int COUNT = 64>
  __attribute__((noinline)) void add_stretch(const Window& window, int first, int from) {
    const int64_t stride = window.padded;
    const int end = std::min(first + STRETCH, units_), chains = moving_count_;
    const Unit& last = weights_.units[end - 1];
    const int lines = STRETCH * last.width * stride * sizeof(Weight) / 64;
    const int lines_per_chain = std::min(lines / std::max(chains, 1) + 1, 8);
    for (; from + COUNT <= stride; from += COUNT) {
      const Weight* rows = weights_.of(window) + from;
      auto next_line = uintptr_t(rows + (last.begin + last.width) * stride);
      float* fields = window_fields_.data() + from;
      for (int m = 0; m < chains; m++, fields += stride) {
        // Each chain prefetches a few cache lines of the next stretch.
        for (int line = 0; line < lines_per_chain; line++, next_line += 64)
          __builtin_prefetch(reinterpret_cast<void*>(next_line), 0, 2);
        Floats sums[COUNT / WIDTH];
#pragma GCC unroll 16
        for (int v = 0; v < COUNT / WIDTH; v++)
          sums[v] = first ? load<Floats>(fields + v * WIDTH) : Floats{};
        const uint32_t* offsets = &row_offsets_[slot(moving_[m], first)];
        for (int band = first; band < end; band += BAND, offsets += count_ * BAND)
          add_band<COUNT>(rows, offsets, std::min(BAND, end - band), sums);
#pragma GCC unroll 16
        for (int v = 0; v < COUNT / WIDTH; v++) store(fields + v * WIDTH, sums[v]);
      }
    }
    if constexpr (COUNT > 16) add_stretch<COUNT - 16>(window, first, from);
  }

  // Add one chain's rows of a band of units, whose sum fits in a `Weight`.
  template <int COUNT>
  __attribute__((always_inline)) static void add_band(const Weight* rows, const uint32_t* offsets,
                                                      int length, Floats* fields) {
    constexpr int FULL = sizeof(Floats) / sizeof(Weight), LENGTH = COUNT % FULL ? WIDTH : FULL;
    using Vector = VectorOf<Weight, LENGTH>;
    Vector sums[COUNT / LENGTH] = {};
    auto add_row = [&](int k) {
      const Weight* row = rows + offsets[k];
#pragma GCC unroll 16
      for (int v = 0; v < COUNT / LENGTH; v++) sums[v] += load<Vector>(row + v * LENGTH);
    };
    if (length == BAND) {
#pragma GCC unroll 16
      for (int k = 0; k < BAND; k++) add_row(k);
    } else {
      for (int k = 0; k < length; k++) add_row(k);
    }
#pragma GCC unroll 16
    for (int k = 0; k < COUNT; k += WIDTH)
      fields[k / WIDTH] +=
          load_widened<WIDTH>(reinterpret_cast<const Weight*>(&sums[k / LENGTH]) + k % LENGTH);
  }

  // Put the local fields of unit `u` into `by_value_`, for the moving chains from number `from`
  // on. They are the window's, and the rows of the unit's neighbours within the window.
  void gather_fields(int u, int from) {
    const Unit unit = weights_.units[u];
    const Window window = weights_.windows[unit.window];
    const Weight* rows = weights_.of(unit);
    uint32_t offsets[BAND][WIDTH];
    int neighbours = 0;
    for (int other = window.first_unit; other < window.end_unit; other++) {
      // If a neighbour has no entry on, one of the unit's own rows stands in: they are zeros.
      const Words places = load<Words>(&places_[other - window.first_unit][from]);
      const Words valid =
          places < uint32_t(window.width) ? places : uint32_t(unit.begin - window.begin);
      if (other != u) store(offsets[neighbours++], valid * uint32_t(unit.padded));
    }
    const float* fields =
        &window_fields_[int64_t(from) * window.padded + unit.begin - window.begin];
    const float* shared_biases = problem_.shared_biases ? biases(unit, 0) : nullptr;
    for (int first = 0; first < unit.width; first += WIDTH) {
      VectorOf<Weight, WIDTH> sums[WIDTH] = {};
      for (int k = 0; k < neighbours; k++)
#pragma GCC unroll 16
        for (int lane = 0; lane < WIDTH; lane++)
          sums[lane] += load<VectorOf<Weight, WIDTH>>(rows + offsets[k][lane] + first);
      Floats tile[WIDTH];
#pragma GCC unroll 16
      for (int lane = 0; lane < WIDTH; lane++)
        tile[lane] = load<Floats>(fields + lane * window.padded + first) +
                     load_widened<WIDTH>(reinterpret_cast<const Weight*>(&sums[lane]));
      transpose_tile(tile);
      for (int k = first; k < std::min(first + WIDTH, unit.width); k++)
        store(&by_value_[k * WIDTH],
              tile[k - first] * weights_.step + (shared_biases ? shared_biases[k] : 0));
    }
  }

  // Draw unit `u` in the moving chains from number `from` on, one in each lane.
  void draw(int u, int from) {
    const Unit& unit = weights_.units[u];
    const int width = unit.width, count = std::min(WIDTH, moving_count_ - from);
    const int* chains = moving_ + from;
    float* by_value = by_value_.data();  // (values, lanes)
    gather_fields(u, from);
    for (int lane = 0; lane < count && (is_clamped_ || !problem_.shared_biases); lane++) {
      const int c = chains[lane];
      if (!problem_.shared_biases && biases(unit, c))
        for (int k = 0; k < width; k++) by_value[k * WIDTH + lane] += biases(unit, c)[k];
      if (freedom_[int64_t(u) * count_ + c] != FREE)
        for (int k = 0; k < width; k++)
          if (problem_.clamp[first_ + c][unit.begin + k] >= 0) by_value[k * WIDTH + lane] = -INF;
    }
    const Keys keys{load<Words>(low_keys_ + from), load<Words>(high_keys_ + from)};
    const Floats level = uniform(keys.words(uint32_t(problem_.position[unit.begin])) >> 1);
    const Ints winners = inverse_cdf(by_value, width, load<Floats>(temperatures_ + from), level);
    uint16_t* active = &active_[slot(0, u)];
    for (int lane = 0; energies_current_ && lane < count; lane++) {
      if (winners[lane] == width) continue;
      const int value = active[chains[lane] * BAND] - unit.begin;
      const double old = value < width ? by_value[value * WIDTH + lane] : 0;
      energies_[chains[lane]] -= by_value[winners[lane] * WIDTH + lane] - old;
    }
    // There is no winner where the unit is held, or all its local fields are NaN.
    const Window& window = weights_.windows[unit.window];
    const uint32_t window_begin = window.begin, stride = stride_;
    uint32_t *places = &places_[u - window.first_unit][from], *offsets = &row_offsets_[slot(0, u)];
    store(places,
          winners < width ? Words(winners + unit.begin) - window_begin : load<Words>(places));
    for (int lane = 0; lane < count; lane++) {
      const uint32_t entry = places[lane] + window_begin, at = chains[lane] * BAND;
      active[at] = entry, offsets[at] = entry * stride;
    }
  }

  // In each lane, the first value at which the running sum of softmax(h / T) passes `level`.
  Ints inverse_cdf(const float* fields, int width, Floats temperature, Floats level) {
    float* running_sums = running_sums_.data();
    Floats max_field = splat(-INF), total{};
    for (int k = 0; k < width; k++)
      max_field = maximum(load<Floats>(fields + k * WIDTH), max_field);
    const Floats beta = 1 / temperature;
#pragma GCC unroll 3
    for (int k = 0; k < width; k++) {
      total += exponential((load<Floats>(fields + k * WIDTH) - max_field) * beta);
      store(running_sums + k * WIDTH, total);
    }
    Ints passed{};  // A true comparison is -1.
    for (int k = 0; k < width; k++)
      passed -= load<Floats>(running_sums + k * WIDTH) <= level * total;
    return passed;
  }

  const Problem& problem_;
  const PottsWeights<Weight>& weights_;
  const int64_t first_;
  const int count_, units_;
  // By `slot`: the index of the entry that is on, or of the row of zeros if none is.
  std::vector<uint16_t> active_, best_;
  std::vector<uint32_t> row_offsets_;  // `active_` times `stride_`.
  int stride_ = 0;
  std::vector<Freedom> freedom_;  // (units, chains)
  std::vector<double> energies_;
  bool energies_current_ = false, is_clamped_;
  // For the window being updated: the chains in which it is not wholly held, and their fields.
  int moving_[MAX_CHAINS], moving_count_ = 0;
  uint32_t low_keys_[MAX_CHAINS] = {}, high_keys_[MAX_CHAINS] = {};
  uint32_t places_[BAND][MAX_CHAINS] = {};  // Its units' active entries, from its beginning.
  float temperatures_[MAX_CHAINS] = {};
  Buffer<float> window_fields_;
  Buffer<float> by_value_, running_sums_;  // For the unit and the chains being drawn.
};
