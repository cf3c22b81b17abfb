// The weights as adjacency lists in compressed sparse rows, by position, and their colouring.
#pragma once

#include "problem.h"

// Call `visit(index, index, weight)` for every link whose weight is not zero.
template <class Visit>
void for_each_edge(const Problem& problem, Visit visit) {
  for (const Link& link : problem.links) {
    const Group &a = problem.groups[link.first], &b = problem.groups[link.second];
    for (int64_t e = 0; e < link.edges; e++)
      if (link.weights[e] != 0)
        visit(a.first_index + link.ends[0][e], b.first_index + link.ends[1][e], link.weights[e]);
    for (int i = 0; link.edges < 0 && i < a.size; i++) {
      const float* row = link.weights + int64_t(i) * b.size;
      const int first_after_unit =
          a.codes ? i + 1 : problem.unit_end[a.first_index + i] - a.first_index;
      for (int j = &a == &b ? first_after_unit : 0; j < b.size; j++)
        if (row[j] != 0) visit(a.first_index + i, b.first_index + j, row[j]);
    }
  }
}

// The greatest common divisor, by Euclid's algorithm. The remainders of floats are exact.
inline float common_divisor(float a, float b) {
  b = std::abs(b);
  if (!std::isfinite(b)) return 0;
  if (a == b || (a > 0 && std::rint(b / a) * double(a) == b)) return a;
  while (b > 0) a = std::exchange(b, std::fmod(a, b));
  return a;
}

// The greatest number of which all the weights are small multiples, or 0 if there is none.
inline float common_step(const Problem& problem) {
  constexpr float MAX_MULTIPLE = 64;
  float step = 0, largest = 0;
  for (const Link& link : problem.links) {
    const int64_t rows = link.edges < 0 ? problem.groups[link.first].size : 1;
    const int64_t columns = link.edges < 0 ? link.columns : link.edges;
    const bool is_triangle = link.edges < 0 && link.first == link.second;
    for (int64_t row = 0; row < rows; row++)
      for (int64_t column = is_triangle ? row + 1 : 0; column < columns; column++) {
        const float size = std::abs(link.weights[row * columns + column]);
        if (size == step || size == 0) continue;
        largest = std::max(largest, size), step = common_divisor(step, size);
        if (!std::isfinite(size) || largest > MAX_MULTIPLE * step) return 0;
      }
  }
  return std::isnormal(step) ? step : 0;  // A smaller one has no finite inverse.
}

struct Edge {
  int other;
  float weight;
};

struct Graph {
  std::vector<int64_t> row_starts;  // Position p has edges row_starts[p] up to row_starts[p + 1].
  Buffer<Edge> edges;
  std::vector<float> weight_bounds;  // Σ_q |w_pq| for each position p.

  explicit Graph(const Problem& problem)
      : row_starts(problem.positions + 2), weight_bounds(problem.positions + CACHE_LINE) {
    const int* position = problem.position.data();
    for_each_edge(problem, [&](int i, int j, float) {
      row_starts[position[i] + 2]++, row_starts[position[j] + 2]++;
    });
    std::partial_sum(row_starts.begin(), row_starts.end(), row_starts.begin());
    edges = Buffer<Edge>(row_starts.back());
    for_each_edge(problem, [&, to = edges.data()](int i, int j, float weight) {
      const int p = position[i], q = position[j];
      to[row_starts[p + 1]++] = {q, weight}, to[row_starts[q + 1]++] = {p, weight};
    });
    for (int p = 0; p < problem.positions; p++) {
      float sum = 0;
      for (const Edge& edge : of(p)) sum += std::abs(edge.weight);
      weight_bounds[p] = sum;
    }
  }

  // Renumber the positions: the unit at `old_position[p]` moves to p.
  void renumber(const std::vector<int>& old_position) {
    std::vector<int> new_position(old_position.size());
    std::vector<int64_t> new_row_starts{0};
    std::vector<float> new_weight_bounds;
    Buffer<Edge> new_edges(row_starts.back());
    for (size_t p = 0; p < old_position.size(); p++) new_position[old_position[p]] = p;
    Edge* next = new_edges.data();
    for (int old : old_position) {
      for (const Edge& edge : of(old)) *next++ = {new_position[edge.other], edge.weight};
      new_row_starts.push_back(next - new_edges.data());
      new_weight_bounds.push_back(weight_bounds[old]);
    }
    new_weight_bounds.resize(weight_bounds.size());
    row_starts = std::move(new_row_starts);
    weight_bounds = std::move(new_weight_bounds);
    edges = std::move(new_edges);
  }

  struct Neighbours {
    const Edge *first, *last;
    const Edge* begin() const { return first; }
    const Edge* end() const { return last; }
    int64_t size() const { return last - first; }
  };
  Neighbours of(int p) const { return {&edges[row_starts[p]], &edges[row_starts[p + 1]]}; }
};

// Colour each group greedily, and sort its units by colour and then by degree. Consecutive units
// are then unlinked and take equally long, so the processor overlaps their updates.
inline void sort_by_colour(Problem& problem, Graph& graph) {
  std::vector<int> old_position(problem.positions);
  std::iota(old_position.begin(), old_position.end(), 0);
  std::vector<int> colour(problem.positions), taken_by(problem.positions + 2, -1);
  for (Group& group : problem.groups) {
    std::vector<int> order(group.size), sorted(group.size);
    std::iota(order.begin(), order.end(), group.begin);
    for (int p : order) {
      for (const Edge& edge : graph.of(p)) taken_by[colour[edge.other]] = p;
      do colour[p]++;
      while (taken_by[colour[p]] == p);
    }
    auto counting_sort = [&](auto rank) {
      std::vector<int> starts(group.size + 2);
      for (int p : order) starts[rank(p) + 1]++;
      std::partial_sum(starts.begin(), starts.end(), starts.begin());
      for (int p : order) sorted[starts[rank(p)]++] = p;
      order.swap(sorted);
    };
    counting_sort([&](int p) { return std::min<int64_t>(graph.of(p).size(), group.size); });
    counting_sort([&](int p) { return colour[p]; });
    for (int k = 0; k < group.size; k++) {
      const int i = group.first_index + order[k] - group.begin;
      problem.index[group.begin + k] = i, problem.position[i] = group.begin + k;
      if (k + 1 == group.size || colour[order[k]] != colour[order[k + 1]])
        group.colours.push_back(group.begin + k + 1);
    }
    for (int p : order) colour[p] = 0;  // The other groups read 0 as no colour.
    std::copy(order.begin(), order.end(), old_position.begin() + group.begin);
  }
  graph.renumber(old_position);
}
