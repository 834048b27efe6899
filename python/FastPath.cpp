//===- FastPath.cpp - The loops of a cached call from Python --------------===//
//
// These functions would take a third of a call's time in Python. They use
// the stable ABIs of CPython and of DLPack and link nothing, so one build
// serves every Python and PyTorch. `_native.FastPath` has their signatures.
//
//===----------------------------------------------------------------------===//

#include <Python.h>

#include "attn-c/Runtime.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <memory>
#include <string_view>
#include <unistd.h>
#include <vector>

namespace {

/// Null after a call that raised.
using Object =
    std::unique_ptr<PyObject,
                    decltype([](PyObject *object) { Py_DECREF(object); })>;

constexpr int64_t tmaAlignment = 16;

/// DLPack's DLTensor.
struct TensorView {
  char *data;
  int32_t deviceType;
  int32_t deviceOrdinal;
  int32_t rank;
  uint8_t typeCode;
  uint8_t bits;
  uint16_t lanes;
  const int64_t *sizes;
  const int64_t *strides;
  uint64_t byteOffset;
};

/// The start of DLPack's DLPackExchangeAPI, in its major version 1.
struct Exchange {
  uint32_t major;
  uint32_t minor;
  void *unused[4];
  int (*view)(PyObject *tensor, TensorView *view);
};

PyObject *exchangeName;

/// All that a prepared call depends on: numbers, and objects to compare.
class Key {
public:
  /// Given the axis of the heads, counted from the end, it is an outline: it
  /// leaves out the sizes and strides that can change without a compile.
  Key(PyObject *options, int headsAxis)
      : objects{options}, headsAxis(headsAxis) {
    words.reserve(128);
  }

  void addScalar(PyObject *scalar) {
    words.push_back(std::bit_cast<int64_t>(Py_TYPE(scalar)));
    if (PyFloat_CheckExact(scalar))
      words.push_back(std::bit_cast<int64_t>(PyFloat_AsDouble(scalar)));
    else if (scalar != Py_None)
      objects.push_back(scalar);
  }

  void addTensor(PyObject *object, const TensorView &tensor, int64_t address,
                 bool isAux) {
    // V, which follows K, may be a view of it.
    words.insert(words.end(),
                 {std::bit_cast<int64_t>(Py_TYPE(object)), tensor.rank,
                  tensor.typeCode, tensor.bits, tensor.lanes, tensor.deviceType,
                  tensor.deviceOrdinal, address % tmaAlignment,
                  address == previousAddress});
    if (headsAxis == 0) {
      words.insert(words.end(), tensor.sizes, tensor.sizes + tensor.rank);
      words.insert(words.end(), tensor.strides, tensor.strides + tensor.rank);
    } else {
      addOutline(tensor, address == previousAddress, isAux);
    }
    previous = tensor;
    previousAddress = address;
  }

  /// The ATTN_ variables choose the compiler and the schedule.
  void addEnvironment() {
    for (char **entry = environ; entry && *entry; ++entry)
      if (**entry == 'A' && std::strncmp(*entry, "ATTN_", 5) == 0)
        words.push_back(
            std::bit_cast<int64_t>(std::hash<std::string_view>()(*entry)));
  }

  Object finish() const {
    Object bytes(PyBytes_FromStringAndSize(
        reinterpret_cast<const char *>(words.data()),
        std::ssize(words) * Py_ssize_t{sizeof(int64_t)}));
    Object key(bytes ? PyTuple_New(std::ssize(objects) + 1) : nullptr);
    if (!key)
      return nullptr;
    Py_ssize_t position = 0;
    for (PyObject *object : objects)
      PyTuple_SetItem(key.get(), position++, Py_NewRef(object));
    PyTuple_SetItem(key.get(), position, bytes.release());
    return key;
  }

private:
  /// The heads and the head size, and what decides how a kernel addresses it.
  void addOutline(const TensorView &tensor, bool startsAsPrevious, bool isAux) {
    for (int32_t dim = 0; dim < tensor.rank; ++dim) {
      int64_t size = tensor.sizes[dim], stride = tensor.strides[dim];
      bool isCompiledIn =
          !isAux && tensor.rank > 2 &&
          (dim == tensor.rank - 1 || dim == tensor.rank + headsAxis);
      words.push_back(isCompiledIn ? size : std::min<int64_t>(size, 2));
      if (size > 1)
        words.insert(words.end(),
                     {stride == 1,
                      isAux || (stride >= 0 &&
                                stride * tensor.bits % (8 * tmaAlignment) == 0),
                      startsAsPrevious && dim < previous.rank &&
                          stride == previous.strides[dim]});
    }
  }

  std::vector<int64_t> words;
  std::vector<PyObject *> objects;
  int headsAxis;
  TensorView previous = {};
  int64_t previousAddress = 0;
};

} // namespace

/// Whether the tensor's storage is null, as a zero tensor's or a freed one's
/// is. Its address is then just its offset.
static bool lacksMemory(PyObject *tensor, const TensorView &view) {
  auto address = std::bit_cast<uint64_t>(view.data + view.byteOffset);
  if (address > std::numeric_limits<uint32_t>::max() ||
      std::count(view.sizes, view.sizes + view.rank, 0) != 0)
    return false;
  Object offset(PyObject_CallMethod(tensor, "storage_offset", nullptr));
  return !offset ||
         PyLong_AsUnsignedLongLong(offset.get()) * view.bits / 8 == address;
}

/// Gives false, and leaves no exception, unless DLPack can describe `input`.
static bool getView(PyObject *input, TensorView &view) {
  if (input == Py_None || PyFloat_CheckExact(input) || PyLong_CheckExact(input))
    return false;
  Object capsule(PyObject_GetAttr(input, exchangeName));
  const auto *exchange = static_cast<const Exchange *>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api")
              : nullptr);
  if (exchange && exchange->major == 1 && exchange->view &&
      exchange->view(input, &view) == 0 && !lacksMemory(input, view))
    return true;
  PyErr_Clear();
  return false;
}

static PyObject *describe(PyObject *, PyObject *call) {
  PyObject *inputs, *options;
  int headsAxis = 0;
  Py_ssize_t firstAux = 0;
  if (!PyArg_ParseTuple(call, "O!O|in", &PyTuple_Type, &inputs, &options,
                        &headsAxis, &firstAux))
    return nullptr;
  Object addresses(PyList_New(0));
  if (!addresses)
    return nullptr;

  Key key(options, headsAxis);
  key.addEnvironment();
  for (Py_ssize_t position = 0; position < PyTuple_Size(inputs); ++position) {
    PyObject *input = PyTuple_GetItem(inputs, position);
    TensorView view;
    if (!getView(input, view)) {
      key.addScalar(input);
      continue;
    }
    auto address = std::bit_cast<int64_t>(view.data + view.byteOffset);
    key.addTensor(input, view, address, position >= firstAux);
    Object number(PyLong_FromLongLong(address));
    if (!number || PyList_Append(addresses.get(), number.get()) != 0)
      return nullptr;
  }
  Object finished = key.finish();
  return finished ? PyTuple_Pack(2, finished.get(), addresses.get()) : nullptr;
}

static std::vector<AttnArgument> unpack(PyObject *packed) {
  std::vector<AttnArgument> arguments(PyBytes_Size(packed) /
                                      sizeof(AttnArgument));
  if (!arguments.empty())
    std::memcpy(arguments.data(), PyBytes_AsString(packed),
                arguments.size() * sizeof(AttnArgument));
  return arguments;
}

/// `like` is a tensor, or a pair of tuples with a shape and its strides.
static bool getLayout(PyObject *like, AttnArgument &layout) {
  PyObject *sizes, *strides;
  if (PyTuple_Check(like)) {
    if (!PyArg_ParseTuple(like, "O!O!", &PyTuple_Type, &sizes, &PyTuple_Type,
                          &strides) ||
        PyTuple_Size(sizes) != layout.rank ||
        PyTuple_Size(strides) != layout.rank)
      return false;
    for (int64_t dim = 0; dim < layout.rank; ++dim) {
      layout.sizes[dim] = PyLong_AsLongLong(PyTuple_GetItem(sizes, dim));
      layout.strides[dim] = PyLong_AsLongLong(PyTuple_GetItem(strides, dim));
    }
    return !PyErr_Occurred();
  }
  TensorView view;
  if (!getView(like, view) || view.rank != layout.rank)
    return false;
  std::copy_n(view.sizes, view.rank, layout.sizes);
  std::copy_n(view.strides, view.rank, layout.strides);
  return true;
}

/// `origin` is a pair: which of `likes` is meant, and which of its dimensions.
static bool takeSize(PyObject *likes, PyObject *origin, AttnArgument &scalar) {
  Py_ssize_t index;
  int dim;
  if (!PyArg_ParseTuple(origin, "ni", &index, &dim))
    return false;
  PyObject *like = PyTuple_GetItem(likes, index);
  TensorView view;
  if (!like || !getView(like, view) || dim < 0 || dim >= view.rank)
    return false;
  scalar.value = view.sizes[dim];
  return view.sizes[dim] <= std::numeric_limits<int32_t>::max();
}

/// `origin` says which of `likes` is meant.
static bool takeLayout(PyObject *likes, PyObject *origin, bool isHeadsFirst,
                       AttnArgument &array) {
  Object like(PyObject_GetItem(likes, origin));
  AttnArgument layout = array;
  if (!like || !getLayout(like.get(), layout))
    return false;
  if (isHeadsFirst) {
    std::swap(layout.sizes[1], layout.sizes[2]);
    std::swap(layout.strides[1], layout.strides[2]);
  }
  for (int64_t dim = 0; dim < layout.rank; ++dim) {
    array.sizes[dim] = layout.sizes[dim];
    // A stride that is never stepped along stays, as it is known to be legal.
    if (layout.sizes[dim] > 1)
      array.strides[dim] = layout.strides[dim];
  }
  return true;
}

static PyObject *resize(PyObject *, PyObject *call) {
  unsigned long long function, kernel;
  PyObject *packed, *origins, *likes;
  Py_ssize_t headsFirst;
  if (!PyArg_ParseTuple(call, "KKSO!O!n", &function, &kernel, &packed,
                        &PyTuple_Type, &origins, &PyTuple_Type, &likes,
                        &headsFirst))
    return nullptr;
  std::vector<AttnArgument> arguments = unpack(packed);
  for (Py_ssize_t position = 0; position < std::ssize(arguments); ++position) {
    PyObject *origin = PyTuple_GetItem(origins, position);
    if (origin == Py_None)
      continue;
    AttnArgument &argument = arguments[position];
    if (!origin ||
        !(PyTuple_Check(origin)
              ? takeSize(likes, origin, argument)
              : takeLayout(likes, origin, position < headsFirst, argument)))
      return PyErr_Format(PyExc_ValueError, "cannot resize argument %zd",
                          position);
  }
  size_t workspaceBytes = 0;
  if (std::bit_cast<decltype(&attnKernelGetWorkspaceSize)>(function)(
          std::bit_cast<const AttnKernel *>(kernel), arguments.data(),
          arguments.size(), &workspaceBytes))
    return PyErr_Format(PyExc_ValueError, "the kernel refuses these sizes");
  Object resized(PyBytes_FromStringAndSize(
      reinterpret_cast<const char *>(arguments.data()),
      std::ssize(arguments) * Py_ssize_t{sizeof(AttnArgument)}));
  return resized
             ? Py_BuildValue("OK", resized.get(),
                             static_cast<unsigned long long>(workspaceBytes))
             : nullptr;
}

static PyObject *launch(PyObject *, PyObject *call) {
  unsigned long long function, kernel, workspace, workspaceBytes, stream;
  PyObject *packed, *sources, *addresses;
  if (!PyArg_ParseTuple(call, "KKSO!O!KKK", &function, &kernel, &packed,
                        &PyTuple_Type, &sources, &PyList_Type, &addresses,
                        &workspace, &workspaceBytes, &stream))
    return nullptr;

  std::vector<AttnArgument> arguments = unpack(packed);
  Py_ssize_t count = std::min(PyTuple_Size(sources), std::ssize(arguments));
  for (Py_ssize_t position = 0; position < count; ++position) {
    PyObject *source = PyTuple_GetItem(sources, position);
    if (source == Py_None)
      continue;
    if (PyObject *address = PyList_GetItem(addresses, PyLong_AsSsize_t(source)))
      arguments[position].value = PyLong_AsLongLong(address);
    if (PyErr_Occurred())
      return nullptr;
  }

  PyThreadState *interpreter = PyEval_SaveThread();
  AttnStatus status = std::bit_cast<decltype(&attnKernelLaunch)>(function)(
      std::bit_cast<const AttnKernel *>(kernel), arguments.data(),
      arguments.size(), std::bit_cast<void *>(workspace), workspaceBytes,
      std::bit_cast<void *>(stream));
  PyEval_RestoreThread(interpreter);
  return PyLong_FromLong(status);
}

// NOLINTNEXTLINE(readability-identifier-naming): CPython chooses the name.
PyMODINIT_FUNC PyInit_attn_fast_path() {
  exchangeName = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  static PyMethodDef methods[] = {{"describe", describe, METH_VARARGS},
                                  {"resize", resize, METH_VARARGS},
                                  {"launch", launch, METH_VARARGS},
                                  {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "attn_fast_path",
                                   nullptr, -1, methods};
  return exchangeName ? PyModule_Create(&definition) : nullptr;
}
