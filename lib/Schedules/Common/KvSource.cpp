//===- KvSource.cpp - Bringing keys and values to the tensor cores --------===//

#include "Common/KvSource.h"

namespace mlir::attn::schedules {

void KvSource::Config::shareRing(const Problem &problem, const Chunk &key,
                                 const Chunk &value) {
  if (problem.widensKeys() == problem.widensValues())
    streams = {{.chunks = {key, value}}};
  else
    streams = {{.chunks = {key}}, {.chunks = {value}}};
}

int64_t KvSource::Config::bytes(const Problem &problem) const {
  return llvm::sum_of(
      llvm::map_range(streams, [&](const KvStream::Config &stream) {
        return stream.bytes(problem);
      }));
}

void KvSource::Config::deepen(const Problem &problem, int64_t room,
                              int64_t most) {
  for (int64_t depth = 3; depth <= most; ++depth)
    for (KvStream::Config &stream : streams)
      room = stream.deepen(problem, room, depth);
}

static StringRef getName(const KvStream::Config &stream) {
  if (stream.chunks.size() > 1)
    return "kv";
  return stream.chunks.front().side == Side::Key ? "k" : "v";
}

KvSource::KvSource(const Problem &problem, const Config &config)
    : config(config) {
  for (const KvStream::Config &stream : config.streams)
    supplies.push_back(
        {KvStream(getName(stream), problem, stream, config.policy)});

  auto staff = [&](Role Supply::*job, StringRef name,
                   const Role::Options &options) {
    Role role;
    for (auto [supply, stream] : llvm::zip_equal(supplies, config.streams)) {
      if (job == &Supply::converter && !supply.stream.converts())
        continue;
      if (config.separateRoles)
        role = roles.emplace_back(name + "_" + getName(stream), options);
      else if (!role.value)
        role = roles.emplace_back(name, options);
      supply.*job = role;
    }
  };
  staff(&Supply::loader, "load", config.loader);
  staff(&Supply::converter, "convert", config.converter);
}

void KvSource::Feed::operator()(Side side,
                                const ChunkPosition &position) const {
  const Supply &supply = source.supplyOf(side);
  if (role.value == supply.loader.value && work.tile.problem.gathers())
    supply.stream.gather(work.tile, work.blocks, source.chunkOf(side), position,
                         source.config.loader.warps);
  else if (role.value == supply.loader.value)
    supply.stream.load(work.tile, work.blocks, source.chunkOf(side), position);
  else if (role.value == supply.converter.value)
    supply.stream.convert(source.chunkOf(side), position);
}

bool KvSource::Feed::loadsKeys() const {
  return role.value == source.keyLoader().value;
}

void KvSource::feed(const WorkItem &work,
                    function_ref<void(const Feed &)> order) const {
  for (Role role : roles)
    on(role, [&] { order(Feed(*this, work, role)); });
}

Factor KvSource::keysIn(const Slot &slot, int64_t substage) const {
  return transposed(
      supplies.front().stream.chunkIn(slot, config.keyChunk(), substage));
}

Smem KvSource::valuesIn(const Slot &slot) const {
  return supplies.back().stream.chunkIn(slot, config.valueChunk(), 0);
}

} // namespace mlir::attn::schedules
