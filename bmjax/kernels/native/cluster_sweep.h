// Moves that change whole clusters of units: Swendsen and Wang's (1987), and Houdayer's (2001).
//
// Both propose a change d to every entry of a state, bind some edges, and then let each cluster
// take its part of the change or leave it. reference/clusters.py derives the rules.
#pragma once

#include "graph.h"

// Every edge once, by the indices of its entries. Edges of weight 0 pad the list to whole vectors.
struct EdgeArrays {
  std::vector<uint32_t> first, second;
  std::vector<float> weights;
  std::vector<double> half_sums;  // Σ_j w_ij / 2

  explicit EdgeArrays(const Problem& problem) : half_sums(problem.size) {
    auto add = [&](int i, int j, float weight) {
      first.push_back(i), second.push_back(j), weights.push_back(weight);
      half_sums[i] += weight / 2., half_sums[j] += weight / 2.;
    };
    for_each_edge(problem, add);
    while (weights.size() % WIDTH) add(0, 0, 0);
  }
};

// One chain for Swendsen-Wang, or a pair of chains for Houdayer's move.
class ClusterSweep {
 public:
  static constexpr int MAX_CHAINS = 2;

  ClusterSweep(const Problem& problem, const EdgeArrays& edges, int64_t first, int count)
      : problem_(problem),
        edges_(edges),
        first_(first),
        chains_(count),
        padded_(round_up(problem.size, WIDTH)),
        unit_of_(padded_),
        parents_(padded_),
        changes_(padded_),
        logits_(padded_) {
    std::iota(unit_of_.begin(), unit_of_.end(), 0);
    for (const Group& group : problem.groups)
      for (int i = group.first_index; i < group.first_index + group.size; i++)
        if (!group.codes) unit_of_[i] = problem.unit_begin[i];
    for (int c = 0; c < count; c++) read_chain(c);
  }

  void cycle(int64_t number, int stage, bool) {
    const bool is_houdayer = problem_.update == HOUDAYER_UPDATE;
    if (is_houdayer && chains_.size() < 2) return;
    const uint64_t key = problem_.key(first_);
    const float temperature = problem_.temperature(first_, stage);
    is_houdayer ? propose_exchange() : propose_flips(stream_key(key, number, CATEGORIES));
    find_clusters(Keys::of(stream_key(key, number, PICKS)), is_houdayer, temperature);
    std::fill(logits_.begin(), logits_.end(), 0);
    for (size_t c = 0; c < chains_.size(); c++)
      add_gains(chains_[c], c ? -1 : 1, problem_.temperature(first_ + c, stage));
    const Keys keys = Keys::of(stream_key(key, number, THRESHOLDS));
    for (int i = 0; i < padded_; i += WIDTH) {
      const Words clusters = load<Words>(&parents_[i]);
      const Floats noise = thresholds<false>(keys.words(clusters), splat(1));
      Floats change = gather(logits_.data(), clusters) > noise ? load<Floats>(&changes_[i]) : 0;
      for (Chain& chain : chains_)
        store(&chain.state[i], load<Floats>(&chain.state[i]) + std::exchange(change, -change));
    }
  }

  const double* energies(bool) {
    for (size_t c = 0; c < chains_.size(); c++) {
      const float* state = chains_[c].state.data();
      double sum = 0;
      auto add_up = [&](size_t count, auto terms) {  // Only short sums are made in float.
        for (size_t from = 0; from < count; from += 16 * WIDTH) {
          Floats sums{};
          for (size_t k = from; k < std::min(from + 16 * WIDTH, count); k += WIDTH)
            sums += terms(k);
          sum += sum_lanes(sums);
        }
      };
      const float* biases = chains_[c].biases.data();
      add_up(edges_.weights.size(), [&](size_t e) { return edge_terms(state, e); });
      add_up(padded_, [&](size_t i) { return load<Floats>(biases + i) * load<Floats>(state + i); });
      energies_[c] = -sum;
    }
    return energies_;
  }

  void save_best(const bool* improved) {
    for (size_t c = 0; c < chains_.size(); c++)
      if (improved[c]) chains_[c].best = chains_[c].state;
  }

  void write(const Table<float>& to, bool best) const {
    for (size_t c = 0; c < chains_.size(); c++) {
      const std::vector<float>& state = best ? chains_[c].best : chains_[c].state;
      std::copy_n(state.begin(), problem_.size, to[problem_.place[first_ + c]]);
    }
  }

 private:
  struct Chain {
    std::vector<float> state, best, biases, is_free;  // These are by index.
    bool has_fields = false;  // Whether some unit has a local field when all are half on.
  };

  // Also turn exactly one entry on in each categorical unit that has a free one.
  void read_chain(int c) {
    Chain& chain = chains_[c];
    const float* start = problem_.states[first_ + c];
    chain.state.assign(start, start + problem_.size);
    chain.state.resize(padded_), chain.biases.resize(padded_), chain.is_free.resize(padded_);
    for (const Group& group : problem_.groups)
      for (int p = group.begin; p < group.end; p++) {
        const int i = problem_.index[p];
        chain.biases[i] = problem_.bias(group, first_ + c, p);
        chain.is_free[i] = group.turn >= 0 && problem_.clamp[first_ + c][i] < 0;
        chain.has_fields |= chain.biases[i] + edges_.half_sums[i] != 0;
      }
    for (int i = 0, end; problem_.has_one_hot_units && i < problem_.size; i = end) {
      if ((end = unit_end(i)) == i + 1) continue;
      int active = -1;
      for (int k = i; k < end; k++)
        if (chain.is_free[k] && (active < 0 || chain.state[k])) active = k;
      for (int k = i; k < end; k++)
        if (chain.is_free[k]) chain.state[k] = k == active;
    }
    if (problem_.best_states) chain.best = chain.state;
  }

  // The entries of a code count as binary units.
  int unit_end(int i) const {
    const int end = problem_.unit_end[i];
    return unit_of_[end - 1] == i ? end : i + 1;
  }

  // A binary unit would flip. A categorical one would go from value v to (mirror - v) mod q.
  void propose_flips(uint64_t random) {
    const Chain& chain = chains_[0];
    for (int i = 0; i < problem_.size; i++)
      changes_[i] = chain.is_free[i] * (1 - 2 * chain.state[i]);
    for (int i = 0, end; problem_.has_one_hot_units && i < problem_.size; i = end) {
      const int width = (end = unit_end(i)) - i;
      if (width == 1) continue;
      int value = 0;
      for (int k = 0; k < width; k++) value += k * int(chain.state[i + k]), changes_[i + k] = 0;
      const int mirror = width == 2 ? 1 : (random >> 32) * width >> 32;
      const int from = i + std::min(value, width - 1), image = mirror - (from - i);
      const int to = i + image + (image < 0) * width;
      const float moves = chain.state[from] * chain.is_free[from] * chain.is_free[to];
      changes_[from] -= moves, changes_[to] += moves;
    }
  }

  // The first chain would take the second's values, and the second the opposite change.
  void propose_exchange() {
    for (int i = 0, end; i < problem_.size; i = end) {
      end = problem_.has_one_hot_units ? unit_end(i) : i + 1;
      float blocked = 0;
      for (int k = i; k < end; k++) {
        changes_[k] = chains_[1].state[k] - chains_[0].state[k];
        blocked += std::abs(changes_[k]) * (1 - chains_[0].is_free[k] * chains_[1].is_free[k]);
      }
      if (blocked) std::fill(&changes_[i], &changes_[i] + (end - i), 0);
    }
  }

  // w_ij x_i x_j for the vector of edges from `e` on.
  Floats edge_terms(const float* values, size_t e) const {
    return load<Floats>(&edges_.weights[e]) * gather(values, load<Words>(&edges_.first[e])) *
           gather(values, load<Words>(&edges_.second[e]));
  }

  // Bind edges, and join their ends by union-find. Each entry's parent is then its cluster's first.
  void find_clusters(Keys keys, bool binds_all, float temperature) {
    int* parents = parents_.data();
    std::copy(unit_of_.begin(), unit_of_.end(), parents);
    auto root = [=](int i) {
      for (i = parents[i]; parents[i] != i;) i = parents[i] = parents[parents[i]];
      return i;
    };
    for (size_t from = 0, edges = edges_.weights.size(); from < edges; from += 64) {
      uint64_t bonds = 0;
      for (size_t e = from; e < std::min(from + 64, edges); e += WIDTH) {
        const Floats terms = edge_terms(changes_.data(), e);
        const uint32_t bits =
            binds_all ? greater_bits(maximum(terms, -terms), Floats{})
                      : greater_bits(terms,
                                     -2 * temperature *
                                         logarithm(uniform(keys.words(iota() + uint32_t(e)) >> 1)));
        bonds |= uint64_t(bits) << (e - from);
      }
      for (; bonds; bonds &= bonds - 1) {
        const size_t e = from + __builtin_ctzll(bonds);
        const int i = edges_.first[e], j = edges_.second[e], a = root(i), b = root(j);
        parents[i] = parents[j] = parents[a] = parents[b] = std::min(a, b);
      }
    }
    for (int i = 0; i < problem_.size; i++) parents[i] = parents[parents[i]];
  }

  // Add Σ_i d_i h_i / T to each cluster's logit, with the fields h half way through the change.
  void add_gains(const Chain& chain, float sign, float temperature) {
    const int size = problem_.size;
    int unchanged = 0;
    for (int i = 0; i < size; i++) unchanged += changes_[i] == 0;
    if (!unchanged && !chain.has_fields) return;
    if (unchanged) {
      midpoints_.resize(size);
      for (int i = 0; i < size; i++) midpoints_[i] = chain.state[i] + sign * changes_[i] / 2;
      fields_.assign(size, 0);
      for (size_t e = 0; e < edges_.weights.size(); e++) {
        const int i = edges_.first[e], j = edges_.second[e];
        fields_[i] += edges_.weights[e] * midpoints_[j];
        fields_[j] += edges_.weights[e] * midpoints_[i];
      }
    } else {
      fields_ = edges_.half_sums;
    }
    // A cluster's sum is finished first, so that the gains of two equal chains cancel exactly.
    gains_.assign(size, 0);
    for (int i = 0; i < size; i++)
      gains_[parents_[i]] += changes_[i] * (fields_[i] + chain.biases[i]);
    for (int i = 0; i < size; i++) logits_[i] += sign * float(gains_[i]) / temperature;
  }

  const Problem& problem_;
  const EdgeArrays& edges_;
  const int64_t first_;
  std::vector<Chain> chains_;
  const int padded_;          // The arrays by index are padded to whole vectors.
  std::vector<int> unit_of_;  // The first entry of each entry's unit.
  std::vector<int> parents_;
  std::vector<float> changes_, logits_, midpoints_;
  std::vector<double> fields_, gains_;
  double energies_[MAX_CHAINS];
};
