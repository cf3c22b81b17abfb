// Lanes of floats, for any weights.
#pragma once

#include "lanes.h"

// A nearly full graph as a matrix (tiles, positions, TILE): a tile's units share each state's load.
struct Tiles {
  static constexpr int TILE = 4;
  std::vector<float> weights, earlier;  // the second is (positions, TILE): within a unit's own tile

  Tiles(const Problem& problem, const Graph& graph) {
    const int64_t size = problem.positions;
    if (2 * graph.bounds.back() < int64_t(problem.size) * problem.size) return;
    weights.resize(size * size), earlier.resize(size * TILE);
    for (int p = 0; p < size; p++)
      for (const auto [q, weight] : graph.of(p))
        (q < p && q / TILE == p / TILE ? earlier[p * TILE + q % TILE]
                                       : weights[(p / TILE * size + q) * TILE + p % TILE]) +=
            weight;
  }
};

class RealLanes : public Lanes<RealLanes, float> {
 public:
  RealLanes(const Problem& problem, const Graph& graph, const std::vector<float>& biases,
            const Tiles& tiles, int64_t first, int count)
      : Lanes(problem, graph, biases, first, count, 1, 0), tiles_(tiles) {}

  template <bool METROPOLIS, bool TRACK>
  __attribute__((noinline)) void sweep(const Group& group) {
    float* states = states_.data();
    const float *free = clamped_ ? free_.data() : nullptr, *biases = biases_;
    const bool tiled = !tiles_.weights.empty();
    for (int strip = group.begin, end = group.end; strip < end; strip += STRIP) {
      // Noise is drawn for a strip of units first: its steps are many, but independent.
      Row noise[STRIP], falls = {};
      for (int v = 0; v < VECTORS; v++) {
        const Floats temperature = load<Floats>(temperatures_ + v * WIDTH);
        for (int k = 0; k < STRIP; k += 2) {
          const auto [even, odd] = keys_[v].pair(uint32_t(strip + k));
          noise[k][v] = thresholds<METROPOLIS>(even, temperature);
          noise[k + 1][v] = thresholds<METROPOLIS>(odd, temperature);
        }
      }
      auto update = [&](int p, const Row& sums) {
        for (int v = 0; v < VECTORS; v++) {
          const int64_t cell = at(p) + v * WIDTH;
          const Floats gaps = sums[v] + biases[p], old = load<Floats>(states + cell);
          Floats now = decide<METROPOLIS>(gaps, noise[p - strip][v], old) ? splat(1) : 0;
          if (free) now = load<Floats>(free + cell) != 0 ? now : old;
          store(states + cell, now);
          if (TRACK) falls[v] += (now - old) * gaps;
        }
      };
      const int stop = std::min(end, strip + STRIP);
      for (int p = strip; !tiled && p < stop; p++) update(p, pull(states, p));
      for (int tile = strip; tiled && tile < stop; tile += TILE) {
        std::array<Row, TILE> sums = over_all(states, tile);
        for (int k = 0; k < TILE && tile + k < stop; k++) {
          add_earlier(sums[k], states, tile, k);
          update(tile + k, sums[k]);
        }
      }
      if (TRACK) lower_energies(falls);
    }
  }

  std::array<Row, TILE> pulls(int tile) const {
    if (tiles_.weights.empty()) return Lanes::pulls(tile);
    std::array<Row, TILE> sums = over_all(states_.data(), tile);
    for (int k = 0; k < TILE; k++) add_earlier(sums[k], states_.data(), tile, k);
    return sums;
  }

 private:
  static constexpr int STRIP = 8;
  static_assert(TILE == Tiles::TILE);

  void add_earlier(Row& sums, const float* states, int tile, int k) const {
    for (int j = 0; j < k; j++)
      add(sums, tiles_.earlier[(tile + k) * TILE + j], states + at(tile + j));
  }

  std::array<Row, TILE> over_all(const float* states, int tile) const {
    std::array<Row, TILE> found;
    const float* weights = &tiles_.weights[int64_t(tile) * problem_.positions];
    for (int v = 0; v < VECTORS; v += 2) {
      Floats sums[TILE][2] = {};
      for (const Group& group : problem_.groups)
#pragma GCC unroll 2
        for (int64_t q = group.begin, end = group.end; q < end; q++)
          for (int half = 0; half < 2; half++) {
            const Floats state = load<Floats>(states + q * LANES + (v + half) * WIDTH);
            for (int k = 0; k < TILE; k++) sums[k][half] += weights[q * TILE + k] * state;
          }
      for (int k = 0; k < TILE; k++) found[k][v] = sums[k][0], found[k][v + 1] = sums[k][1];
    }
    return found;
  }

  const Tiles& tiles_;
};
