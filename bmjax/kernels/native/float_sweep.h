// Gibbs or Metropolis sweeps with one chain in each lane of floats. They suit any weights, and
// categorical units too.
#pragma once

#include "lanes.h"

// A graph that is at least half full, as a dense array (tiles, positions, TILE), so that the units
// of a tile share each load of a state. It stays empty for a sparser graph.
struct TiledWeights {
  static constexpr int TILE = 4;
  // `earlier_in_tile` is (positions, TILE): a unit's weights to those before it in its tile. They
  // are left out of `weights`, because those units change while the tile is updated.
  std::vector<float> weights, earlier_in_tile;

  TiledWeights(const Problem& problem, const Graph& graph) {
    const int64_t size = problem.positions;
    if (2 * graph.row_starts.back() < int64_t(problem.size) * problem.size) return;
    weights.resize(size * size), earlier_in_tile.resize(size * TILE);
    for (int p = 0; p < size; p++)
      for (const auto [q, weight] : graph.of(p))
        (q < p && q / TILE == p / TILE ? earlier_in_tile[p * TILE + q % TILE]
                                       : weights[(p / TILE * size + q) * TILE + p % TILE]) +=
            weight;
  }
};

class FloatSweep : public ChainLanes<FloatSweep, float> {
 public:
  FloatSweep(const Problem& problem, const Graph& graph, const std::vector<float>& biases,
             const TiledWeights& tiles, int64_t first, int count)
      : ChainLanes(problem, graph, biases, first, count, 1, 0), tiles_(tiles) {}

  template <bool METROPOLIS, bool TRACK_ENERGY>
  __attribute__((noinline)) void sweep(const Group& group) {
    float* states = states_.data();
    const float *free = clamped_ ? free_.data() : nullptr, *biases = biases_;
    const bool tiled = !tiles_.weights.empty();
    for (int strip = group.begin, end = group.end; strip < end; strip += STRIP) {
      // A strip's noise is drawn first, so that the processor overlaps its independent steps.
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
          const Floats fields = sums[v] + biases[p], old = load<Floats>(states + cell);
          Floats updated =
              is_on_after_update<METROPOLIS>(fields, noise[p - strip][v], old) ? splat(1) : 0;
          if (free) updated = load<Floats>(free + cell) != 0 ? updated : old;
          store(states + cell, updated);
          if (TRACK_ENERGY) falls[v] += (updated - old) * fields;
        }
      };
      const int stop = std::min(end, strip + STRIP);
      for (int p = strip; !tiled && p < stop; p++) update(p, neighbour_sum(states, p));
      for (int tile = strip; tiled && tile < stop; tile += TILE) {
        std::array<Row, TILE> sums = sum_over_all_positions(states, tile);
        for (int k = 0; k < TILE && tile + k < stop; k++) {
          add_earlier(sums[k], states, tile, k);
          update(tile + k, sums[k]);
        }
      }
      if (TRACK_ENERGY) lower_energies(falls);
    }
  }

  __attribute__((noinline)) void sweep_categorical(const Group& group, bool track_energy) {
    for (int first = group.begin, width; first < group.end; first += width) {
      width = problem_.unit_end[problem_.index[first]] - problem_.index[first];
      if (values_.size() < size_t(width)) values_.resize(width);
      for (int k = 0; k < width; k++) {
        Row fields = neighbour_sum(states_.data(), first + k);
        for (Floats& field : fields) field += biases_[first + k];
        values_[k].fields = fields;
      }
      const Row falls = draw_categorical(first, width, first, ALL_LANES);
      if (track_energy) lower_energies(falls);
    }
  }

  std::array<Row, TILE> tile_neighbour_sums(int tile) const {
    if (tiles_.weights.empty()) return ChainLanes::tile_neighbour_sums(tile);
    std::array<Row, TILE> sums = sum_over_all_positions(states_.data(), tile);
    for (int k = 0; k < TILE; k++) add_earlier(sums[k], states_.data(), tile, k);
    return sums;
  }

 private:
  static constexpr int STRIP = 8;
  static_assert(TILE == TiledWeights::TILE);

  void add_earlier(Row& sums, const float* states, int tile, int k) const {
    for (int j = 0; j < k; j++)
      add_weighted(sums, tiles_.earlier_in_tile[(tile + k) * TILE + j], states + at(tile + j));
  }

  std::array<Row, TILE> sum_over_all_positions(const float* states, int tile) const {
    std::array<Row, TILE> tile_sums;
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
      for (int k = 0; k < TILE; k++) tile_sums[k][v] = sums[k][0], tile_sums[k][v + 1] = sums[k][1];
    }
    return tile_sums;
  }

  const TiledWeights& tiles_;
};
