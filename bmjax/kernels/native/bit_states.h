// The states of a block of chains, with one bit for each chain: all but their updates.
#pragma once

#include "bit_weights.h"

// Which lane each chain has, by its number under the key. A ladder's rungs are neighbouring bits of
// a word, and the two chains of a pair are the same bit of neighbouring words. So a chain has the
// same word and bit whatever the width of a plane, and however the chains are shared out.
struct LaneMap {
  int rungs;

  int chains_in_plane() const { return PLANE_WORDS * (64 / rungs) * rungs; }

  int lane(uint32_t number) const {
    const int ladder = number % chains_in_plane() / rungs, pair = ladder / 2, per_word = 64 / rungs;
    return (pair / per_word * 2 + ladder % 2) * 64 + pair % per_word * rungs + number % rungs;
  }
};

class BitStates {
 public:
  // The chains have one key, and their numbers fall in one plane.
  BitStates(const Problem& problem, const BitWeights& weights, int64_t first, int count)
      : problem_(problem),
        weights_(weights),
        first_(first),
        count_(count),
        states_(Buffer<Plane>::of_zeros(2 * problem.positions + 1)),
        best_(problem.best_states ? problem.positions : 0) {
    std::fill_n(chain_in_lane_, PLANE_LANES, -1);
    for (int c = 0; c < count; c++) {
      lanes_[c] = LaneMap{problem.rungs}.lane(problem.seeds[first + c][2]);
      chain_in_lane_[lanes_[c]] = c;
    }
    pack(states_.data(), [&](int c, int from, int length) {
      return bits_above(0, problem.states[first + c] + from, length);
    });
    update_complements();
    if (problem.best_states) std::copy_n(states_.data(), problem.positions, best_.data());
    const int8_t* clamps = problem.clamp[first];
    const int64_t cells = problem.size + (count - 1) * problem.clamp.stride;
    is_clamped_ = std::count(clamps, clamps + cells, -1) < cells;
    if (!is_clamped_) return;
    free_ = Buffer<Plane>(problem.positions);
    pack(free_.data(), [&](int c, int from, int length) {
      uint64_t bits = 0;
      for (int k = 0; k < length; k++)
        bits |= uint64_t(problem.clamp[first + c][from + k] < 0) << k;
      return bits;
    });
  }

  // The energies are sums of counts, so they never drift, and nothing need be recomputed.
  const double* energies(bool) {
    if (std::exchange(energies_current_, true)) return energies_;
    std::fill_n(energies_, count_, weights_.energy_constant);
    for (const auto& term : weights_.energy_terms) {
      const auto* pairs = term.second.data();
      const Plane* states = states_.data();
      uint32_t counts[PLANE_LANES];
      count_ones(
          term.second.size(),
          [=](int64_t k) { return row(states, pairs[k].first) ^ row(states, pairs[k].second); },
          counts);
      for (int c = 0; c < count_; c++) energies_[c] += term.first * counts[lanes_[c]];
    }
    return energies_;
  }

  // Exchange the states of the chains c and c + 1, for each c in `hotter`.
  void swap(const std::vector<int>& hotter) {
    Plane mask{};
    for (int c : hotter) set_bit(mask, lanes_[c]), std::swap(energies_[c], energies_[c + 1]);
    Plane* states = states_.data();
    for (int p = 0, positions = problem_.positions; p < positions; p++) {
      const Plane changes = (states[p] ^ states[p] >> 1) & mask;
      states[p] ^= changes | changes << 1;
    }
    update_complements();
  }

  // Call `record(chain, magnetisation, overlap)` for each chain.
  template <class Record>
  void measure(Record record) const {
    const Plane* states = states_.data();
    uint32_t on[PLANE_LANES], unequal[PLANE_LANES];
    count_ones(problem_.positions, [=](int64_t p) { return states[p]; }, on);
    count_ones(
        problem_.positions, [=](int64_t p) { return states[p] ^ swap_neighbours(states[p]); },
        unequal);
    const double scale = 2. / problem_.size;
    for (int c = 0; c < count_; c++)
      record(c, scale * on[lanes_[c]] - 1, 1 - scale * unequal[lanes_[c]]);
  }

  void save_best(const bool* improved) {
    Plane mask{};
    for (int c = 0; c < count_; c++)
      if (improved[c]) set_bit(mask, lanes_[c]);
    for (int p = 0; p < problem_.positions; p++) best_[p] ^= (best_[p] ^ states_[p]) & mask;
  }

  void write(const Table<float>& to, bool best) const {
    const Plane* planes = (best ? best_ : states_).data();
    const Words lane_bits = (Words{} + 1) << iota();
    for (int word = 0; word < PLANE_WORDS; word++)
      for (int from = 0; from < problem_.size; from += 64) {
        const int length = std::min(64, problem_.size - from);
        uint64_t bits[64] = {};
        for (int k = 0; k < length; k++) bits[k] = planes[problem_.position[from + k]][word];
        transpose_bits(bits);
        for (int bit = 0; bit < 64; bit++) {
          const int c = chain_in_lane_[64 * word + bit];
          if (c < 0) continue;
          float* state = to[first_ + c] + from;
          int k = 0;
          for (; k + WIDTH <= length; k += WIDTH)
            store(state + k, (lane_bits & uint32_t(bits[bit] >> k)) == lane_bits ? splat(1) : 0);
          for (; k < length; k++) state[k] = bits[bit] >> k & 1;
        }
      }
  }

 protected:
  static const Plane& row(const Plane* states, uint32_t offset) {
    return *reinterpret_cast<const Plane*>(reinterpret_cast<const char*>(states) + offset);
  }

  const Problem& problem_;
  const BitWeights& weights_;
  const int64_t first_;
  const int count_;
  Buffer<Plane> states_, best_, free_;
  bool is_clamped_, energies_current_ = false;
  int lanes_[PLANE_LANES], chain_in_lane_[PLANE_LANES];  // A spare lane has the chain -1.
  double energies_[PLANE_LANES] = {};

 private:
  void update_complements() {
    Plane* states = states_.data();
    const int positions = weights_.has_complements ? problem_.positions : 0;
    for (int p = 0; p < positions; p++) states[positions + p] = ~states[p];
  }

  // Fill planes from `bits_of(chain, first index, length)`, which gives up to 64 entries.
  template <class BitsOf>
  void pack(Plane* planes, BitsOf bits_of) const {
    for (int word = 0; word < PLANE_WORDS; word++)
      for (int from = 0; from < problem_.size; from += 64) {
        const int length = std::min(64, problem_.size - from);
        const int* chains = chain_in_lane_ + 64 * word;
        uint64_t bits[64];
        for (int bit = 0; bit < 64; bit++)
          bits[bit] = chains[bit] < 0 ? 0 : bits_of(chains[bit], from, length);
        transpose_bits(bits);
        for (int k = 0; k < length; k++) planes[problem_.position[from + k]][word] = bits[k];
      }
  }
};
