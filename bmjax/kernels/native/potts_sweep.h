// Sequential Gibbs (heat-bath) sweeps of a dense Potts model.
//
// A state is stored as each unit's active entry, and a unit's local fields are the sum of those
// entries' rows of weights. They are summed for a window of units at once. The rows of a band of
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
        keys_(count),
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
    if (problem.best_states) best_ = active_;
    int widest = 0;
    for (const Window& window : weights.windows) widest = std::max(widest, window.padded);
    // Fields are read in whole tiles, which may reach past the last chain and the last value.
    window_fields_ = Buffer<float>::of_zeros(int64_t(round_up(count, WIDTH)) * widest + 16);
    by_value_ = Buffer<float>(WIDTH * widest), running_sums_ = Buffer<float>(WIDTH * widest);
  }

  void cycle(int64_t number, int stage, bool) {
    for (int c = 0; c < count_; c++)
      keys_[c] = stream_key(problem_.key(first_ + c), number, CATEGORIES);
    for (const Window& window : weights_.windows) {
      if (problem_.groups[weights_.units[window.first_unit].group].turn < 0) break;
      moving_count_ = 0;
      for (int c = 0; c < count_; c++) {
        int u = window.first_unit;
        while (u < window.end_unit && freedom_[int64_t(u) * count_ + c] == HELD) u++;
        if (u < window.end_unit) moving_[moving_count_++] = c;
      }
      set_stride(window.padded);
      for (int band = 0; band < units_; band += BAND) add_band(window, band, 0);
      for (int u = window.first_unit; u < window.end_unit; u++) {
        for (int other = window.first_unit; other < window.end_unit; other++)
          if (other != u) add_neighbour(u, other);
        for (int from = 0; from < moving_count_; from += WIDTH) draw(u, stage, from);
      }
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
  static constexpr int FLOATS = std::min(WIDTH, 8);  // The sums that become floats at once.

  // Where chain `c` keeps unit `u`. The order is (bands, chains, units of the band).
  size_t slot(size_t c, size_t u) const { return (u / BAND * count_ + c) * BAND + u % BAND; }

  const float* biases(const Unit& unit, int c) const {
    const Group& group = problem_.groups[unit.group];
    return group.biases ? group.biases[first_ + c] + (unit.begin - group.first_index) : nullptr;
  }

  // Make `row_offsets_` those of rows of this length.
  void set_stride(int stride) {
    if (std::exchange(stride_, stride) == stride) return;
    row_offsets_.resize(active_.size());
    for (size_t k = 0; k < active_.size(); k++) row_offsets_[k] = active_[k] * stride;
  }

  // Add the rows of one band of units to the fields of `window`, for its values from `from` on. The
  // first band starts the sums.
  template <int COUNT = 64>
  __attribute__((noinline)) void add_band(const Window& window, int band, int from) {
    const int64_t stride = window.padded;
    const int length = std::min(BAND, units_ - band), chains = moving_count_;
    const Unit& last = weights_.units[band + length - 1];
    const int lines_in_band = BAND * last.width * stride * sizeof(Weight) / 64;
    for (; from + COUNT <= stride; from += COUNT) {
      const Weight* rows = weights_.of(window) + from;
      const auto next_band = uintptr_t(rows + (last.begin + last.width) * stride);
      const uint32_t* offsets = &row_offsets_[slot(0, band)];
      float* fields = window_fields_.data() + from;
      for (int m = 0; m < chains; m++, fields += stride) {
        // Each chain prefetches three cache lines of the next band.
        for (int line = 3 * m; line < std::min(3 * m + 3, lines_in_band); line++)
          __builtin_prefetch(reinterpret_cast<void*>(next_band + 64 * line), 0, 2);
        add_rows<COUNT>(rows, offsets + moving_[m] * BAND, length, band == 0, fields);
      }
    }
    if constexpr (COUNT > 16) add_band<COUNT - 16>(window, band, from);
  }

  // The same for one chain.
  template <int COUNT>
  __attribute__((always_inline)) static void add_rows(const Weight* rows, const uint32_t* offsets,
                                                      int length, bool is_first, float* fields) {
    constexpr int LENGTH = FLOATS * sizeof(float) / sizeof(Weight);
    using Vector = VectorOf<Weight, LENGTH>;
    Vector sums[COUNT / LENGTH] = {};
#pragma GCC unroll 2
    for (int k = 0; k < length; k++) {
      const Weight* row = rows + offsets[k];
#pragma GCC unroll 16
      for (int v = 0; v < COUNT / LENGTH; v++) sums[v] += load<Vector>(row + v * LENGTH);
    }
#pragma GCC unroll 16
    for (int k = 0; k < COUNT; k += FLOATS) {
      const auto part =
          load_widened<FLOATS>(reinterpret_cast<const Weight*>(&sums[k / LENGTH]) + k % LENGTH);
      store(fields + k, is_first ? part : part + load<VectorOf<float, FLOATS>>(fields + k));
    }
  }

  // Add to the fields of unit `u` the rows of `other`, which is in its window. The rows' padding is
  // zeros, so it leaves the fields that follow as they are.
  __attribute__((noinline)) void add_neighbour(int u, int other) {
    const Unit unit = weights_.units[u];
    const Window window = weights_.windows[unit.window];
    const Weight* rows = weights_.of(unit);
    const uint16_t* active = &active_[slot(0, other)];
    float* fields = &window_fields_[unit.begin - window.begin];
    for (int m = 0, chains = moving_count_; m < chains; m++, fields += window.padded) {
      const int place = active[moving_[m] * BAND] - window.begin;
      if (place >= window.width) continue;  // It has no entry on.
      const Weight* row = rows + place * unit.padded;
      for (int k = 0; k < unit.padded; k += FLOATS)
        store(fields + k,
              load<VectorOf<float, FLOATS>>(fields + k) + load_widened<FLOATS>(row + k));
    }
  }

  // Draw unit `u` in the moving chains from number `from` on, one in each lane.
  void draw(int u, int stage, int from) {
    const Unit& unit = weights_.units[u];
    const int width = unit.width, count = std::min(WIDTH, moving_count_ - from);
    const int* chains = moving_ + from;
    float* by_value = by_value_.data();  // (values, lanes)
    const Window& window = weights_.windows[unit.window];
    const float* fields =
        &window_fields_[int64_t(from) * window.padded + unit.begin - window.begin];
    transpose(fields, window.padded, by_value, WIDTH, WIDTH, round_up(width, WIDTH));
    const float* shared_biases = problem_.shared_biases ? biases(unit, 0) : nullptr;
    for (int k = 0; k < width; k++) {
      const float bias = shared_biases ? shared_biases[k] : 0;
      store(by_value + k * WIDTH, load<Floats>(by_value + k * WIDTH) * weights_.step + bias);
    }
    uint32_t low[WIDTH] = {}, high[WIDTH] = {};
    float temperatures[WIDTH];
    std::fill_n(temperatures, WIDTH, 1);
    for (int lane = 0; lane < count; lane++) {
      const int c = chains[lane];
      low[lane] = keys_[c], high[lane] = keys_[c] >> 32;
      temperatures[lane] = problem_.temperature(first_ + c, stage);
      if (!problem_.shared_biases && biases(unit, c))
        for (int k = 0; k < width; k++) by_value[k * WIDTH + lane] += biases(unit, c)[k];
      if (freedom_[int64_t(u) * count_ + c] != FREE)
        for (int k = 0; k < width; k++)
          if (problem_.clamp[first_ + c][unit.begin + k] >= 0) by_value[k * WIDTH + lane] = -INF;
    }
    const Keys keys{load<Words>(low), load<Words>(high)};
    const Floats level = uniform(keys.words(uint32_t(problem_.position[unit.begin])) >> 1);
    const Ints winners = inverse_cdf(by_value, width, load<Floats>(temperatures), level);
    for (int lane = 0; lane < count; lane++) {
      if (winners[lane] == width) continue;  // It is held, or all its local fields are NaN.
      uint16_t& active = active_[slot(chains[lane], u)];
      if (energies_current_) {
        const int value = active - unit.begin;
        const double old = value < width ? by_value[value * WIDTH + lane] : 0;
        energies_[chains[lane]] -= by_value[winners[lane] * WIDTH + lane] - old;
      }
      active = unit.begin + winners[lane];
      row_offsets_[slot(chains[lane], u)] = active * stride_;
    }
  }

  // In each lane, the first value at which the running sum of softmax(h / T) passes `level`.
  Ints inverse_cdf(const float* fields, int width, Floats temperature, Floats level) {
    float* running_sums = running_sums_.data();
    Floats max_field = splat(-INF), total{};
    for (int k = 0; k < width; k++)
      max_field = maximum(load<Floats>(fields + k * WIDTH), max_field);
    const Floats beta = 1 / temperature;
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
  std::vector<uint64_t> keys_;
  std::vector<double> energies_;
  bool energies_current_ = false;
  // For the window being updated: the chains in which it is not wholly held, and their fields.
  int moving_[MAX_CHAINS], moving_count_ = 0;
  Buffer<float> window_fields_;
  Buffer<float> by_value_, running_sums_;  // For the unit and the chains being drawn.
};
