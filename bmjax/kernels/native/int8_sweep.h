// Gibbs or Metropolis sweeps with one chain in each lane of bytes, for weights and biases that are
// small multiples of one number, as in max-cut and ±J glasses. It serves where there are too few
// chains for `BitSweep`, or where each has a key of its own.
//
// A local field is then a count of neighbours, and a table gives the first 16 bits of its
// probability. Where those do not decide an update, it is made in floats with the whole of the same
// random word, so the result is that of `FloatSweep`.
#pragma once

#include <optional>

#include "lanes.h"

struct Int8Weights {
  static constexpr int UNROLL = 4;             // Lists are padded to a multiple of this.
  static constexpr int MAX_ROWS_PER_EDGE = 4;  // On average. Larger weights go to `FloatSweep`.
  float scale;                                 // The local field that a count of 1 stands for.
  int on;  // The weights' common divisor as a count. A unit that is on is stored as this.
  // Position p adds up the rows of states that `rows` lists from bounds[p] up to bounds[p + 1]. A
  // weight of k divisors lists its neighbour k times. A negative weight lists the neighbour's
  // complement, which is stored after the states, and a row of zeros pads the list. A unit whose
  // local field may overflow a byte has no list.
  std::vector<uint32_t> rows, bounds{0};
  std::vector<int16_t> bases;  // The local field when all the listed rows are 0, or OVERFLOWS.
  static constexpr int OVERFLOWS = 128;

  // Returns nothing if the weights, whose `common_step` is `step`, do not suit bytes.
  static std::optional<Int8Weights> of(const Problem& problem, const Graph& graph,
                                       const std::vector<float>& biases, float step) {
    const int64_t edges = graph.row_starts.back();
    if (!edges || problem.positions > 1 << 25 || edges > 1 << 28) return {};
    float scale = step;
    for (float bias : biases)
      if (!(step <= 4 * (scale = common_divisor(scale, bias)))) return {};
    Int8Weights int8_weights{scale, int(step / scale), {}, {0}, {}};
    const int64_t overflowing_edges =
        int8_weights.list_rows(problem.positions, graph, biases, step);
    const int64_t max_rows = MAX_ROWS_PER_EDGE * edges + int64_t(UNROLL) * problem.positions;
    if (4 * overflowing_edges > edges || int64_t(int8_weights.rows.size()) > max_rows) return {};
    return int8_weights;
  }

 private:
  // Fill `rows`, `bounds` and `bases`. Returns the number of edges of the units that overflow.
  int64_t list_rows(int positions, const Graph& graph, const std::vector<float>& biases,
                    float step) {
    int64_t overflowing_edges = 0;
    for (int p = 0; p < positions; p++) {
      double base = biases[p] / double(scale);
      for (const Edge& edge : graph.of(p)) base += std::min(edge.weight, 0.f) / scale;
      const bool fits =
          base > -OVERFLOWS && base + graph.weight_bounds[p] / scale + 0.5 < OVERFLOWS;
      for (const Edge& edge : graph.of(p))
        for (int k = 0; fits && k < std::abs(edge.weight) / step; k++)
          rows.push_back((edge.other + (edge.weight < 0) * positions) * LANES);
      while (rows.size() % UNROLL) rows.push_back(2 * positions * LANES);
      bounds.push_back(rows.size());
      bases.push_back(fits ? int(base) : OVERFLOWS);
      overflowing_edges += fits ? 0 : graph.of(p).size();
    }
    return overflowing_edges;
  }
};

class Int8Sweep : public ChainLanes<Int8Sweep, int8_t> {
 public:
  Int8Sweep(const Problem& problem, const Graph& graph, const std::vector<float>& biases,
            const Int8Weights& int8_weights, int64_t first, int count)
      : ChainLanes(problem, graph, biases, first, count, int8_weights.on, problem.positions + 1),
        weights_(int8_weights) {
    const int64_t size = at(problem.positions);
    for (int64_t cell = 0; cell < size; cell += LANES)
      store(&states_[size + cell], load<Bytes>(&states_[cell]) ^ on_value_);
  }

  template <bool METROPOLIS, bool TRACK_ENERGY>
  __attribute__((noinline)) void sweep(const Group& group) {
    int8_t *states = states_.data(), *complements = states + at(problem_.positions);
    const int8_t* free = clamped_ ? free_.data() : nullptr;
    const uint32_t *rows = weights_.rows.data(), *bounds = weights_.bounds.data();
    const int16_t* bases = weights_.bases.data();
    const Bytes on = Bytes{} + on_value_;
    const int lanes_at_first_temperature =
        std::count(temperatures_, std::end(temperatures_), temperatures_[0]);
    // The table holds for one temperature, and not for one so hot that Metropolis may refuse a fall
    // in energy. Otherwise every update is made in floats.
    const bool too_hot = METROPOLIS && smallest_rise_odds() > TIE_ACCEPTANCE;
    const Bytes no_table = lanes_at_first_temperature < LANES || too_hot ? ~Bytes{} : Bytes{};
    const auto [table_high, table_low] = probability_table<METROPOLIS>();
    Keys keys[4] = {};
    for (int j = 0; j < WIDTH; j++)
      for (int c = 0; c < 4; c++) keys[c].set(j, cycle_keys_[(4 * j + c) % LANES]);

    for (int strip = group.begin, end = group.end; strip < end; strip += STRIP) {
      Noise noise;
      int16_t falls[LANES] = {};
      for (int k = 0; k < STRIP; k += 2 * PAIRS) draw_noise(keys, strip + k, noise, k);
      for (unsigned k = 0, count = std::min(STRIP, end - strip); k < count; k++) {
        const int p = strip + k;
        // An unsigned sum wraps, where a signed one would overflow.
        Unsigned sum = Unsigned{} + uint8_t(bases[p]);
        for (const uint32_t *row = rows + bounds[p], *last = rows + bounds[p + 1]; row < last;
             row += Int8Weights::UNROLL)
          sum += (load<Unsigned>(states + row[0]) + load<Unsigned>(states + row[1])) +
                 (load<Unsigned>(states + row[2]) + load<Unsigned>(states + row[3]));
        const Bytes fields = Bytes(sum), old = load<Bytes>(states + at(p));
        // The unit takes its default value (the favoured one for Gibbs, the old one for
        // Metropolis), unless its random word is under the probability of the `rise` in energy.
        const Bytes default_on = METROPOLIS ? old != 0 : fields > 0;
        const Bytes field_size = magnitude(fields, MAX_RISE);
        const Bytes rise = METROPOLIS ? field_size & (default_on ^ (fields < 0)) : field_size;
        const Bytes high = METROPOLIS ? noise.high[k] : noise.high[k] ^ default_on;
        const Bytes low = METROPOLIS ? noise.low[k] : noise.low[k] ^ default_on;
        const Bytes limit_high = lookup(table_high, rise), limit_low = lookup(table_low, rise);
        Bytes leaves_default = high < limit_high - (low < limit_low);
        if (METROPOLIS) leaves_default |= rise != field_size;  // The flip lowers the energy.
        const Bytes undecided = ((high ^ limit_high) | (low ^ limit_low)) == 0;
        Bytes updated = (default_on ^ leaves_default) & on;
        const bool overflows = bases[p] == Int8Weights::OVERFLOWS;
        if (__builtin_expect(
                any(undecided | (leaves_default & (rise == MAX_RISE)) | no_table) || overflows, 0))
          updated = update_in_floats<METROPOLIS, TRACK_ENERGY>(p, fields);
        if (free) updated = load<Bytes>(free + at(p)) != 0 ? updated : old;
        store(states + at(p), updated), store(complements + at(p), updated ^ on);
        if (TRACK_ENERGY && !overflows) {
          const Bytes fall = ((updated != 0) & fields) - ((old != 0) & fields);
#pragma GCC unroll 1
          for (int lane = 0; lane < LANES; lane++) falls[lane] += fall[lane];
        }
      }
      for (int lane = 0; TRACK_ENERGY && lane < LANES; lane++)
        energies_[lane] -= double(weights_.scale) * falls[lane];
    }
  }

 private:
  typedef uint8_t Unsigned __attribute__((vector_size(LANES)));
  // The table's last entry, which also bounds all greater rises.
  static constexpr int8_t MAX_RISE = 15;
  static constexpr int STRIP = 16, PAIRS = 4 * WIDTH / LANES;

  // The two upper bytes of each lane's random word, for the positions of a strip.
  struct alignas(64) Noise {
    Bytes high[STRIP], low[STRIP];
  };

  double smallest_rise_odds() const { return std::exp(-double(weights_.scale) / temperatures_[0]); }

  // The two bytes of each rise's probability, less 128 so that they compare as signed numbers.
  template <bool METROPOLIS>
  std::pair<Bytes, Bytes> probability_table() const {
    Bytes high{}, low{};
    const double ratio = smallest_rise_odds();
    double odds = 1;
    for (int rise = 0; rise <= MAX_RISE; rise++, odds *= ratio) {
      const double probability =
          METROPOLIS ? std::min<double>(odds, TIE_ACCEPTANCE) : odds / (1 + odds);
      const int bits = probability > 0 ? int(probability * 65536) : 0;
      for (int lane = rise; lane < LANES; lane += 16)
        high[lane] = bits / 256 - 128, low[lane] = bits % 256 - 128;
    }
    return {high, low};
  }

  // The noise of 2 × PAIRS positions from `p` on, which is `offset` into its strip. Lane j of
  // `keys[c]` is chain 4j + c, so two rounds of swaps put every byte in its chain's lane.
  static void draw_noise(const Keys* keys, int p, Noise& noise, int offset) {
    Words words[4], halves[4];
    for (int c = 0; c < 4; c++) words[c] = keys[c].words(iota() / (LANES / 4) * 2 + p);
    auto merge = [](Words a, Words b, uint32_t of_a) { return b ^ ((a ^ b) & of_a); };
    for (int c = 0; c < 2; c++) {
      halves[c] = merge(words[c], words[c + 2] << 16, 0xFFFF);
      halves[c + 2] = merge(words[c] >> 16, words[c + 2], 0xFFFF);
    }
    for (int k = 0; k < 2; k++) {
      const Words a = halves[2 * k], b = halves[2 * k + 1];
      store_halves_apart(noise.low + offset + k, merge(a, b << 8, 0x00FF00FF) ^ 0x80808080);
      store_halves_apart(noise.high + offset + k, merge(a >> 8, b, 0x00FF00FF) ^ 0x80808080);
    }
  }

  // Update position `p` in floats, where the table cannot decide. `counts` are its local fields.
  template <bool METROPOLIS, bool TRACK_ENERGY>
  __attribute__((noinline)) Bytes update_in_floats(int p, Bytes counts) {
    const bool overflows = weights_.bases[p] == Int8Weights::OVERFLOWS;
    int8_t updated[LANES];
    store(updated, counts);
    const Row neighbour_sums = overflows ? neighbour_sum(states_.data(), p) : Row{};
    Row falls = {};
    for (int v = 0, lane = 0; v < VECTORS; v++, lane += WIDTH) {
      const auto [even, odd] = keys_[v].pair(uint32_t(p - p % 2));
      const Floats noise =
          thresholds<METROPOLIS>(p % 2 ? odd : even, load<Floats>(temperatures_ + lane));
      const Floats fields = overflows ? neighbour_sums[v] + biases_[p]
                                      : weights_.scale * load_as_floats(updated + lane);
      const Floats old = load_as_floats(&states_[at(p) + lane]);
      Ints on = is_on_after_update<METROPOLIS>(fields, noise, old);
      if (clamped_) on = load_as_floats(&free_[at(p) + lane]) != 0 ? on : old != 0;
      falls[v] = (on ? fields : 0) - (old != 0 ? fields : 0);
      store_lowest_bytes(updated + lane, on & on_value_);
    }
    if (TRACK_ENERGY && overflows) lower_energies(falls);
    return load<Bytes>(updated);
  }

  const Int8Weights& weights_;
};
