// The weights as lists of neighbours, by position.
#pragma once

#include <numeric>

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
      const int after = a.codes ? i + 1 : problem.unit_end[a.first_index + i] - a.first_index;
      for (int j = &a == &b ? after : 0; j < b.size; j++)
        if (row[j] != 0) visit(a.first_index + i, b.first_index + j, row[j]);
    }
  }
}

struct Edge {
  int other;
  float weight;
};

struct Graph {
  std::vector<int64_t> bounds;  // position p has the edges from bounds[p] up to bounds[p + 1]
  Buffer<Edge> edges;
  std::vector<float> reach;  // the sum of their weights, signs apart

  explicit Graph(const Problem& problem)
      : bounds(problem.positions + 2), reach(problem.positions + LINE) {
    const int* position = problem.position.data();
    for_each_edge(problem, [&](int i, int j, float) {
      bounds[position[i] + 2]++, bounds[position[j] + 2]++;
    });
    std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
    edges = Buffer<Edge>(bounds.back());
    for_each_edge(problem, [&, to = edges.data()](int i, int j, float weight) {
      const int p = position[i], q = position[j];
      to[bounds[p + 1]++] = {q, weight}, to[bounds[q + 1]++] = {p, weight};
    });
    for (int p = 0; p < problem.positions; p++) {
      float sum = 0;
      for (const Edge& edge : of(p)) sum += std::abs(edge.weight);
      reach[p] = sum;
    }
  }

  // Follow a `reorder`, which has moved the unit at `from[p]` to p.
  void move(const std::vector<int>& from) {
    std::vector<int> to(from.size());
    std::vector<int64_t> new_bounds{0};
    std::vector<float> new_reach;
    Buffer<Edge> new_edges(bounds.back());
    for (size_t p = 0; p < from.size(); p++) to[from[p]] = p;
    Edge* next = new_edges.data();
    for (int old : from) {
      for (const Edge& edge : of(old)) *next++ = {to[edge.other], edge.weight};
      new_bounds.push_back(next - new_edges.data()), new_reach.push_back(reach[old]);
    }
    new_reach.resize(reach.size());
    bounds = std::move(new_bounds), reach = std::move(new_reach), edges = std::move(new_edges);
  }

  struct Neighbours {
    const Edge *first, *last;
    const Edge* begin() const { return first; }
    const Edge* end() const { return last; }
    int64_t size() const { return last - first; }
  };
  Neighbours of(int p) const { return {&edges[bounds[p]], &edges[bounds[p + 1]]}; }
};

// Sort each group's units by colour, and then by degree. Those that follow each other are then not
// linked and take equally long, so the processor overlaps their updates.
inline void reorder(Problem& problem, Graph& graph) {
  std::vector<int> from(problem.positions);
  std::iota(from.begin(), from.end(), 0);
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
    for (int p : order) colour[p] = 0;  // which is none, to the other groups
    std::copy(order.begin(), order.end(), from.begin() + group.begin);
  }
  graph.move(from);
}
