// Gibbs or Metropolis sweeps with one bit for each chain (multi-spin coding), for weights that are
// small multiples of one number, as in max-cut and ±J glasses. No two chains share any noise.
//
// A unit takes the value that its local field favours, except with a chance p that depends on the
// field's size. Each lane tosses coins until the first heads. If that is toss g, the unit goes
// against its field where bit g of p is 1, which has the chance Σ_g 2^-g p_g = p (Knuth and Yao,
// 1976). The few lanes that see only tails are finished one by one, so no probability is rounded.
#pragma once

#include "bit_states.h"

class BitSweep : public BitStates {
 public:
  // The chains must be numbered under one key, and a ladder must fit in a word. A plane cannot be
  // shared among threads, so with fewer chains bytes are quicker, but only at a single temperature.
  static bool suits(const Problem& problem) {
    const int min_chains = problem.temperatures_differ ? 16 : 257;
    const bool pays_for_graph =
        problem.sparse || problem.total_cycles >= std::max(8, 1024 / min_chains);
    return !problem.random_order && !problem.has_one_hot_units && problem.shared_biases &&
           problem.has_one_key && problem.rungs <= 64 && problem.total_chains >= min_chains &&
           pays_for_graph;
  }

  BitSweep(const Problem& problem, const BitWeights& weights, int64_t first, int count)
      : BitStates(problem, weights, first, count), levels_(weights.kinds.size()) {
    const uint32_t* seed = problem.seeds[first];
    const uint64_t first_word = seed[2] / LaneMap{problem.rungs}.chains_in_plane() * PLANE_WORDS;
    for (int word = 0; word < PLANE_WORDS; word++)  // No chain has such a number.
      word_keys_[word] = Problem::key_of(seed, (uint64_t(1) << 32) + first_word + word);
    for (int number = 0; number < 8; number++)
      for (int b = 0; b < 3; b++) triples_[number][b] = plane_of(number >> b & 1);
    // Chains that are this many apart have the same row of temperatures.
    const int period = problem.rungs > 1 ? problem.rungs : problem.temperatures.stride ? count : 1;
    rows_.resize(std::min(period, count));
    for (int c = 0; c < count; c++) set_bit(rows_[c % period].lanes, lanes_[c]);
  }

  void cycle(int64_t number, int stage, bool) {
    set_temperatures(stage);
    for (int word = 0; word < PLANE_WORDS; word++)
      cycle_keys_[word] = stream_key(word_keys_[word], number, THRESHOLDS);
    PlaneNoise noise(cycle_keys_);
    for (int g : problem_.group_order) {
      const Group& group = problem_.groups[g];
      for (int p = group.begin; p < group.end && group.turn >= 0;)
        p = problem_.update == METROPOLIS_UPDATE ? sweep<true>(p, group.end, noise)
                                                 : sweep<false>(p, group.end, noise);
    }
    energies_current_ = false;
  }

 private:
  // After this many tosses, one plane in 16 still has a lane to finish, with AVX2.
  static constexpr int TOSSES = 12;
  // The tosses are read in three parts, since a tie needs only the first, and a small p the last.
  static constexpr int PARTS[] = {0, 3, 7, TOSSES};

  // What the chance p depends on, besides the unit's kind and the temperature.
  struct Case {
    int distance;      // The whole steps in the field's size.
    bool is_negative;  // It is false for the fractions 0 and ½, where the sign makes no difference.
    bool was_against;  // Whether the old value is not the favoured one. It is false for Gibbs.
  };

  // A case whose p has a 1 among its first bits, in some lane.
  struct Level {
    Plane chance_bits[TOSSES], is_negative, was_against, distance_bits[BitWeights::MAX_BITS - 1];
    int distance;
    bool uses_part[3];
  };

  // The lanes that have one row of temperatures.
  struct Row {
    Plane lanes{};
    float temperature = 0;
  };

  static bool is_symmetric(double fraction) { return fraction == 0 || fraction == 0.5; }

  // The chance p that a unit ends up against its local field. reference/noise.py gives both rules.
  double chance(double fraction, Case update, float temperature) const {
    const double size = update.distance + (update.is_negative ? 1 - fraction : fraction);
    const double odds = std::exp(-size * weights_.step / temperature);
    if (!(odds <= 1)) return 0;  // The temperature is NaN.
    if (problem_.update != METROPOLIS_UPDATE) return odds / (1 + odds);
    if (!update.was_against) return std::min<double>(odds, TIE_ACCEPTANCE);
    return odds > TIE_ACCEPTANCE ? 1 - TIE_ACCEPTANCE / odds : 0;
  }

  // List each kind's levels by distance, unless the temperatures are as they were.
  void set_temperatures(int stage) {
    bool have_changed = false;
    for (size_t row = 0; row < rows_.size(); row++) {
      const float temperature = problem_.temperature(first_ + row, stage);
      have_changed |= std::exchange(rows_[row].temperature, temperature) != temperature;
    }
    for (size_t kind = 0; have_changed && kind < levels_.size(); kind++) {
      const auto [fraction, reach] = weights_.kinds[kind];
      std::vector<Level>& levels = levels_[kind];
      levels.clear();
      for (int distance = 0; distance <= reach; distance++) {
        const size_t nearer_levels = levels.size();
        for (int sign = 0; sign <= !is_symmetric(fraction); sign++)
          for (int old = 0; old <= (problem_.update == METROPOLIS_UPDATE); old++)
            add_level(levels, fraction, {distance, sign != 0, old != 0});
        if (levels.size() == nearer_levels) break;
      }
      levels.emplace_back().distance = INT32_MAX;  // This ends the list.
    }
  }

  void add_level(std::vector<Level>& levels, double fraction, Case update) const {
    Level level{};
    int all_bits = 0;
    for (const Row& row : rows_) {
      const int bits = chance(fraction, update, row.temperature) * (1 << TOSSES);
      for (int toss = 0; toss < TOSSES; toss++)
        level.chance_bits[toss] |= row.lanes & plane_of(bits >> (TOSSES - 1 - toss) & 1);
      all_bits |= bits;
    }
    for (int part = 0; part < 3; part++)
      level.uses_part[part] =
          all_bits % (1 << (TOSSES - PARTS[part])) >> (TOSSES - PARTS[part + 1]);
    level.distance = update.distance;
    level.is_negative = plane_of(update.is_negative);
    level.was_against = plane_of(update.was_against);
    for (int b = 0; b < BitWeights::MAX_BITS - 1; b++)
      level.distance_bits[b] = plane_of(update.distance >> b & 1);
    if (all_bits) levels.push_back(level);
  }

  // Update the units from position `p` on, for as long as they need counters of one width and are
  // of one kind. Returns the position reached.
  template <bool METROPOLIS, int BITS = BitWeights::MIN_BITS>
  int sweep(int p, int end, PlaneNoise& noise) {
    if constexpr (BITS < BitWeights::MAX_BITS)
      if (weights_.units[p].bits > BITS)
        return sweep<METROPOLIS, BitWeights::next_width(BITS)>(p, end, noise);
    return update_units<METROPOLIS, BITS>(p, end, noise);
  }

  template <bool METROPOLIS, int BITS>
  __attribute__((noinline)) int update_units(int p, int end, PlaneNoise& shared_noise) {
    const BitWeights::Unit* units = weights_.units.data();
    const int kind = units[p].kind;
    const double fraction = weights_.kinds[kind].fraction;
    const Plane is_whole = plane_of(fraction == 0), is_lopsided = plane_of(!is_symmetric(fraction));
    const Level* levels = levels_[kind].data();
    const uint32_t* all_rows = weights_.rows.data();
    Plane *states = states_.data(), *complements = states + problem_.positions;
    const Plane* free = is_clamped_ ? free_.data() : nullptr;
    const bool has_complements = weights_.has_complements;
    const Plane inversion = plane_of(weights_.counts_down);
    PlaneNoise noise = shared_noise;
    for (; p < end; p++) {
      const BitWeights::Unit unit = units[p];
      if (unit.kind != kind || unit.bits != BITS) break;

      // The count starts so that its top bit says whether the local field is at least 0. To count
      // down, the counter holds its complement.
      PlaneCounter<BITS> count;
      count.set(unit.start, triples_);
      const uint32_t* rows = all_rows + unit.first_row;
      if (BITS > 5)  // The lists must not push the states out of the first-level cache.
        for (int k = 0; k < 64; k += 16) __builtin_prefetch(rows + 256 + k, 0, 0);
      count.add(unit.rows, [=](int k) { return row(states, rows[k]); });
      const Plane top = count.bits[BITS - 1], favoured = top ^ inversion, old = states[p];

      // The distance of a negative field is the count's complement, and 1 more if it is whole.
      Plane distance[BITS - 1], carry = ~favoured & is_whole;
      for (int b = 0; b < BITS - 1; b++) {
        const Plane bit = count.bits[b] ^ ~top;
        distance[b] = bit ^ carry, carry &= bit;
      }
      const Plane is_negative = ~favoured & is_lopsided, was_against = old ^ favoured;

      Plane first_heads[TOSSES], all_tails = ~Plane{}, against{};
#pragma GCC unroll 16
      for (Plane& heads : first_heads) heads = all_tails & noise.next(), all_tails ^= heads;
      for (const Level* level = levels; level->distance <= unit.reach; level++) {
        Plane differs = is_negative ^ level->is_negative, happens{};
        if (METROPOLIS) differs |= was_against ^ level->was_against;
        for (int b = 0; b < BITS - 1; b++) differs |= distance[b] ^ level->distance_bits[b];
#pragma GCC unroll 3
        for (int part = 0; part < 3; part++) {
          if (!level->uses_part[part]) continue;
#pragma GCC unroll 16
          for (int toss = PARTS[part]; toss < PARTS[part + 1]; toss++)
            happens |= first_heads[toss] & level->chance_bits[toss];
        }
        against |= happens & ~differs;
      }
      if (__builtin_expect(nonzero_words(all_tails), 0)) {
        Plane planes[BITS + 1] = {is_negative, METROPOLIS ? was_against : Plane{}};
        for (int b = 0; b < BITS - 1; b++) planes[2 + b] = distance[b];
        against |= finish_lanes(p, fraction, all_tails, planes, BITS - 1);
      }
      Plane updated = favoured ^ against;
      if (free) updated = old ^ ((old ^ updated) & free[p]);
      states[p] = updated;
      if (has_complements) complements[p] = ~updated;
    }
    shared_noise = noise;
    return p;
  }

  // Which of the `undecided` lanes go against their field, by the rest of their p's bits. `planes`
  // are the two flags of their cases, and then the bits of their distances.
  __attribute__((noinline)) Plane finish_lanes(int p, double fraction, Plane undecided,
                                               const Plane* planes, int distance_bits) const {
    uint64_t against[PLANE_WORDS] = {};
    for (uint32_t words = nonzero_words(undecided); words; words &= words - 1) {
      const int word = __builtin_ctz(words);
      for (uint64_t rest = undecided[word]; rest; rest &= rest - 1) {
        const int bit = __builtin_ctzll(rest), lane = 64 * word + bit, c = chain_in_lane_[lane];
        if (c < 0) continue;
        Case update{0, bit_in(planes[0], lane), bit_in(planes[1], lane)};
        for (int b = 0; b < distance_bits; b++) update.distance |= bit_in(planes[2 + b], lane) << b;
        const float temperature = rows_[c % int(rows_.size())].temperature;
        const double scaled = chance(fraction, update, temperature) * (1 << TOSSES);
        // The first three numbers of the key have seeded the planes.
        const uint64_t random = split_mix(cycle_keys_[word], 3 + 64 * uint64_t(p) + bit);
        against[word] |= uint64_t(int64_t(random >> 11) * 0x1p-53 < scaled - int(scaled)) << bit;
      }
    }
    return load<Plane>(against);
  }

  uint64_t word_keys_[PLANE_WORDS], cycle_keys_[PLANE_WORDS];
  Plane triples_[8][4];
  std::vector<Row> rows_;
  std::vector<std::vector<Level>> levels_;  // For each kind.
};
