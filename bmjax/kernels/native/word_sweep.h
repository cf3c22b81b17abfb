// Sweeps in random order of a small dense machine of binary units, with a chain in each SIMD lane.
//
// Every chain picks another unit, so no row of weights is shared. A state is cut into sets of six
// bits, and a local field is a sum of table entries, one for each set. An update has no branch.
#pragma once

#include "problem.h"

class WordWeights {
 public:
  // With six units in a set, the tables of 24 units fit in the first-level cache.
  static constexpr int MAX_UNITS = 64, SET = 6, SET_STATES = 1 << SET;
  static constexpr int MAX_SETS = (MAX_UNITS + SET - 1) / SET;

  static bool suits(const Problem& problem) {
    return problem.random_order && !problem.sparse && !problem.has_one_hot_units &&
           problem.size <= MAX_UNITS;
  }

  explicit WordWeights(const Problem& problem)
      : sets((problem.size + SET - 1) / SET), sums(problem.size * sets * SET_STATES) {
    for (const Link& link : problem.links) {
      const Group &first = problem.groups[link.first], &second = problem.groups[link.second];
      for (int i = 0; i < first.size; i++)
        for (int j = link.first == link.second ? i + 1 : 0; j < second.size; j++) {
          const float weight = link.weights[i * second.size + j];
          entry_for(first.first_index + i, second.first_index + j) = weight;
          entry_for(second.first_index + j, first.first_index + i) = weight;
          max_weight = std::max(max_weight, std::abs(weight));
        }
    }
    // Each further unit of a set doubles the part of its table that is known.
    for (float* table = sums.data(); table < sums.data() + sums.size(); table += SET_STATES)
#pragma GCC unroll 6
      for (int bit = 2; bit < SET_STATES; bit *= 2) {
        const float weight = table[bit];
        for (int others = 0; others < bit; others++) table[bit + others] = table[others] + weight;
      }
  }

  const int sets;
  std::vector<float> sums;  // Σ_j w_ij s_j over a set: (units, sets, the states of the set)
  float max_weight = 0;

 private:
  // The entry for unit `j` being on, and the others of its set off.
  float& entry_for(int i, int j) {
    return sums[(i * sets + j / SET) * SET_STATES + (1 << j % SET)];
  }
};

class WordSweep {
 public:
  static constexpr int MAX_CHAINS = 32;

  WordSweep(const Problem& problem, const WordWeights& weights, int64_t first, int count)
      : problem_(problem), weights_(weights), first_(first), count_(count) {
    for (int c = 0; c < count; c++) {
      for (const Group& group : problem.groups)
        for (int p = group.begin; p < group.end; p++) {
          const int i = problem.index[p];
          const bool is_free = group.turn >= 0 && problem.clamp[first + c][i] < 0;
          states_[i / SET][c] |= (problem.states[first + c][i] > 0) << i % SET;
          free_biases_[c * MAX_UNITS + i] = is_free ? problem.bias(group, first + c, p) : NAN;
        }
    }
    std::memcpy(best_, states_, sizeof best_);
  }

  void cycle(int64_t number, int stage, bool) {
    problem_.update == METROPOLIS_UPDATE ? sweep<true>(number, stage) : sweep<false>(number, stage);
  }

  // The energies. Updates keep them current, so they are summed only at first or to `recompute`.
  const double* energies(bool recompute) {
    if (std::exchange(energies_current_, true) && !recompute) return energies_;
    const int sets = weights_.sets;
    for (int c = 0; c < count_; c++) {
      double sum = 0;
      for (const Group& group : problem_.groups)
        for (int p = group.begin; p < group.end; p++) {
          const int i = problem_.index[p];
          float neighbour_sum = 0;
          for (int set = 0; set < sets; set++)
            neighbour_sum += weights_.sums[(i * sets + set) * SET_STATES + states_[set][c]];
          const double term = problem_.bias(group, first_ + c, p) + neighbour_sum / 2.;
          sum += (states_[i / SET][c] >> i % SET & 1) * term;
        }
      energies_[c] = -sum;
    }
    return energies_;
  }

  void save_best(const bool* improved) {
    for (int set = 0; set < weights_.sets; set++)
      for (int c = 0; c < count_; c++)
        if (improved[c]) best_[set][c] = states_[set][c];
  }

  void write(const Table<float>& to, bool best) const {
    const auto& states = best ? best_ : states_;
    for (int c = 0; c < count_; c++)
      for (int i = 0; i < problem_.size; i++)
        to[problem_.place[first_ + c]][i] = states[i / SET][c] >> i % SET & 1;
  }

 private:
  static constexpr int MAX_UNITS = WordWeights::MAX_UNITS, MAX_SETS = WordWeights::MAX_SETS;
  static constexpr int SET = WordWeights::SET, SET_STATES = WordWeights::SET_STATES;

  // The vectors of chains take turns, one pick at a time, so that none waits for its last update.
  template <bool METROPOLIS>
  void sweep(int64_t number, int stage) {
    const int size = problem_.size, count = count_;
    Words picks[MAX_UNITS][MAX_CHAINS / WIDTH];
    Floats noise[MAX_UNITS][MAX_CHAINS / WIDTH], falls[MAX_CHAINS / WIDTH] = {};
    for (int v = 0; v * WIDTH < count; v++) {
      uint32_t low[WIDTH], high[WIDTH];
      float temperatures[WIDTH];
      for (int lane = 0; lane < WIDTH; lane++) {
        const int c = std::min(v * WIDTH + lane, count - 1);
        const uint64_t key = stream_key(problem_.key(first_ + c), number, THRESHOLDS);
        low[lane] = key, high[lane] = key >> 32;
        temperatures[lane] = problem_.temperature(first_ + c, stage);
      }
      const Keys keys{load<Words>(low), load<Words>(high)};
      for (uint32_t k = 0; k < uint32_t(size); k++) {
        // The picks are uneven by units / 2²⁴ at most, which does not change the equilibrium.
        picks[k][v] = (keys.words(2 * k) >> 8) * size >> 24;
        noise[k][v] = thresholds<METROPOLIS>(keys.words(2 * k + 1), load<Floats>(temperatures));
      }
    }
    for (int k = 0; k < size; k++)
      for (int v = 0; v * WIDTH < count; v++)
        falls[v] += update<METROPOLIS>(v * WIDTH, picks[k][v], noise[k][v]);
    for (int c = 0; c < count; c++) energies_[c] -= falls[c / WIDTH][c % WIDTH];
  }

  // Update one of the `units` in each chain from `from` on. Returns the falls in energy.
  template <bool METROPOLIS>
  Floats update(int from, Words units, Floats noise) {
    const int sets = weights_.sets;
    const Words set_of_unit = units * (256 / SET + 1) >> 8;  // This divides by SET.
    const Words bit = (Words{} + 1) << (units - SET * set_of_unit);
    Floats fields = gather(free_biases_, (iota() + from) * MAX_UNITS + units);
    Words table = units * (sets * SET_STATES), with_unit{};
    for (int set = 0; set < sets; set++, table += SET_STATES) {
      const Words state = load<Words>(&states_[set][from]);
      fields += gather(weights_.sums.data(), table + state);
      with_unit |= state & Words(set_of_unit == set);
    }
    const Ints is_on = (with_unit & bit) != 0;
    const Floats gain = is_on ? -fields : fields;
    const Ints flips = gain > (METROPOLIS ? -noise : is_on ? -noise : noise);
    for (int set = 0; set < sets; set++) {
      uint32_t* states = &states_[set][from];
      store(states, load<Words>(states) ^ (bit & Words(flips & (set_of_unit == set))));
    }
    return flips ? gain : 0;
  }

  const Problem& problem_;
  const WordWeights& weights_;
  const int64_t first_;
  const int count_;
  uint32_t states_[MAX_SETS][MAX_CHAINS] = {}, best_[MAX_SETS][MAX_CHAINS];
  // (chains, units). A clamped unit has NaN, which passes no threshold.
  float free_biases_[MAX_CHAINS * MAX_UNITS] = {};
  double energies_[MAX_CHAINS] = {};
  bool energies_current_ = false;
};
