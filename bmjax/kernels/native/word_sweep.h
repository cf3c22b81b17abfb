// Sweeps in random order of a small dense machine, whose binary units are the bits of one word.
//
// A local field is a sum of table entries, one for every four bits. So an update has no branch and
// writes nothing but the word. It draws the random numbers that `IncrementalFieldSweep` would.
#pragma once

#include "problem.h"

class WordWeights {
 public:
  static bool suits(const Problem& problem) {
    return problem.random_order && !problem.sparse && !problem.has_one_hot_units &&
           problem.size <= 64;
  }

  explicit WordWeights(const Problem& problem)
      : nibbles_(round_up(problem.size, 8) / 4), sums_(problem.size * nibbles_ * 16) {
    for (const Link& link : problem.links) {
      const Group &first = problem.groups[link.first], &second = problem.groups[link.second];
      for (int i = 0; i < first.size; i++)
        for (int j = link.first == link.second ? i + 1 : 0; j < second.size; j++) {
          const float weight = link.weights[i * second.size + j];
          sums_of(first.first_index + i, second.first_index + j) = weight;
          sums_of(second.first_index + j, first.first_index + i) = weight;
          max_weight = std::max(max_weight, std::abs(weight));
        }
    }
    // A set of units is its lowest one and the rest, whose sums are known by then.
    for (size_t table = 0; table < sums_.size(); table += 16)
      for (int set = 3; set < 16; set++)
        sums_[table + set] = sums_[table + (set & -set)] + sums_[table + (set & (set - 1))];
  }

  // Σ_j w_ij s_j, where bit j of `state` is s_j. If the caller knows how many `NIBBLES` the state
  // has, the loop is unrolled.
  template <int NIBBLES = 0>
  float weighted_sum(int64_t i, uint64_t state) const {
    const int nibbles = NIBBLES ? NIBBLES : nibbles_;
    const float* table = &sums_[i * nibbles * 16];
    float sum = table[state & 15];
#pragma GCC unroll 16
    for (int k = 1; k < nibbles; k++) sum += table[16 * k + (state >> 4 * k & 15)];
    return sum;
  }

  float max_weight = 0;

 private:
  // The entry for unit `j` being on, and the others of its four off.
  float& sums_of(int i, int j) { return sums_[(i * nibbles_ + j / 4) * 16 + (1 << j % 4)]; }

  const int nibbles_;
  std::vector<float> sums_;  // (units, sets of four units, the 16 states of the set)
};

class WordSweep {
 public:
  static constexpr int MAX_CHAINS = 16;

  WordSweep(const Problem& problem, const WordWeights& weights, int64_t first, int count)
      : problem_(problem), weights_(weights), first_(first), count_(count) {
    int place = 0;
    for (int g : problem.group_order) {
      const Group& group = problem.groups[g];
      for (int p = group.begin; p < group.end; p++) {
        const int i = units_[place++] = problem.index[p];
        for (int c = 0; c < count; c++) {
          states_[c] |= uint64_t(problem.states[first + c][i] > 0) << i;
          free_[c] |= uint64_t(group.turn >= 0 && problem.clamp[first + c][i] < 0) << i;
          biases_[c][i] = problem.bias(group, first + c, p);
        }
      }
    }
    std::copy_n(states_, count, best_);
  }

  void cycle(int64_t number, int stage, bool) {
    if (problem_.metropolis) return sweep<true>(number, stage);
    sweep<false>(number, stage);
  }

  // The energies. Updates keep them current, so they are summed only at first or to `recompute`.
  const double* energies(bool recompute) {
    if (std::exchange(energies_current_, true) && !recompute) return energies_;
    for (int c = 0; c < count_; c++) {
      double sum = 0;
      for (uint64_t rest = states_[c]; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        sum += double(biases_[c][i]) + weights_.weighted_sum(i, rest);
      }
      energies_[c] = -sum;
    }
    return energies_;
  }

  void save_best(const bool* improved) {
    for (int c = 0; c < count_; c++)
      if (improved[c]) best_[c] = states_[c];
  }

  void write(const Table<float>& to, bool best) const {
    for (int c = 0; c < count_; c++)
      for (int i = 0; i < problem_.size; i++)
        to[first_ + c][i] = (best ? best_ : states_)[c] >> i & 1;
  }

 private:
  // A flip lowers the energy by sign × field, for a unit that is off or on. No flip gets a zero.
  static constexpr float SIGNS[] = {1, -1, 0, 0};

  // The chains advance together, one pick at a time, so that none waits for its own last update.
  template <bool METROPOLIS, int NIBBLES = 2>
  void sweep(int64_t number, int stage) {
    const int size = problem_.size;
    if constexpr (NIBBLES < 16)
      if (size > 4 * NIBBLES) return sweep<METROPOLIS, NIBBLES + 2>(number, stage);
    uint32_t picks[MAX_CHAINS][64];
    float noise[MAX_CHAINS][64];
    for (int c = 0; c < count_; c++) {
      const uint64_t key = problem_.key(first_ + c);
      const Keys pick_keys = Keys::of(stream_key(key, number, PICKS));
      const Keys noise_keys = Keys::of(stream_key(key, number, THRESHOLDS));
      const Floats temperature = splat(problem_.temperature(first_ + c, stage));
      for (int k = 0; k < size; k += WIDTH) {
        store(&picks[c][k], pick_keys.words(iota() + k));
        store(&noise[c][k], thresholds<METROPOLIS>(noise_keys.words(iota() + k), temperature));
      }
    }
    for (int k = 0; k < size; k++)
      for (int c = 0, count = count_; c < count; c++) {
        const int64_t i = units_[uint64_t(picks[c][k]) * size >> 32];
        const uint64_t state = states_[c], is_on = state >> i & 1;
        const float field = biases_[c][i] + weights_.weighted_sum<NIBBLES>(i, state);
        const uint64_t may_flip = free_[c] >> i & 1;
        const uint64_t flips = may_flip & (METROPOLIS ? SIGNS[is_on] * field > -noise[c][k]
                                                      : (field > noise[c][k]) ^ is_on);
        states_[c] = state ^ flips << i;
        energies_[c] -= SIGNS[is_on + 2 - 2 * flips] * field;
      }
  }

  const Problem& problem_;
  const WordWeights& weights_;
  const int64_t first_;
  const int count_;
  int units_[64];  // The units' indices, in the order of their positions.
  uint64_t states_[MAX_CHAINS] = {}, best_[MAX_CHAINS], free_[MAX_CHAINS] = {};
  float biases_[MAX_CHAINS][64];
  double energies_[MAX_CHAINS] = {};
  bool energies_current_ = false;
};
