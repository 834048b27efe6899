//===- AttentionOperands.td - The operands of attention -------------------===//
//
// These lists give attn.attention and attn.attention_backward their arguments,
// their syntax, the checks of their verifiers and launch plans, and their C++
// structs of named operands. python/generate_operands.py writes Python's tables
// from them. Bytecode numbers the operands, so add new ones at the end.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_IR_ATTENTIONOPERANDS_TD
#define ATTN_DIALECT_IR_ATTENTIONOPERANDS_TD

include "mlir/IR/OpBase.td"

def Attn_Shaped : AnyTypeOf<[AnyRankedTensor, AnyStridedMemRef]>;
def Attn_ShapedOrF32 : AnyTypeOf<[F32, AnyRankedTensor, AnyStridedMemRef]>;

// `OperandSpec` in AttentionOperands.h explains the fields.
class Attn_Operand<string operandName, Type operandType, string operandElement> {
  string name = operandName;
  Type type = operandType;
  string element = operandElement;
  list<string> shape = [];
  string range = "Any";
  bit isWritten = false;
  bit isMatrix = false;
  bit isOptional = true;
  // Whether it is written as an optional `name(...)` after the scale.
  bit isClause = true;
  // What the Python package calls it.
  string pythonName = operandName;
  string getter = "get" # !foldl("", !range(!size(operandName)), done, i,
      done # !cond(
          !eq(!substr(operandName, i, 1), "_"): "",
          !eq(!substr("_" # operandName, i, 1), "_"):
              !toupper(!substr(operandName, i, 1)),
          true: !substr(operandName, i, 1)));
}

class Attn_Array<string name, string element, list<string> dimensions>
    : Attn_Operand<name, Attn_Shaped, element> {
  let shape = dimensions;
}

class Attn_Matrix<string name, string python, list<string> dimensions>
    : Attn_Array<name, "Float", dimensions> {
  let pythonName = python;
  let isMatrix = true;
  let isOptional = false;
  let isClause = false;
}

// An optional array with the rows of a matrix.
class Attn_Companion<string name, list<string> dimensions>
    : Attn_Array<name, "Float", dimensions> {
  let isMatrix = true;
}

class Attn_Real<string name, string values> : Attn_Operand<name, F32, "F32"> {
  let range = values;
}

class Attn_Natural<string name> : Attn_Operand<name, I32, "I32"> {
  let range = "NotNegative";
}

class Attn_Descale<string name, string python>
    : Attn_Operand<name, Attn_ShapedOrF32, "F32"> {
  let pythonName = python;
  let shape = ["batch", "kv_heads"];
  let range = "Finite";
}

def Attn_Output
    : Attn_Matrix<"output", "out", ["batch", "queries", "heads", "dv"]> {
  let isWritten = true;
}

def Attn_Lse : Attn_Array<"lse", "F32", ["batch", "heads", "queries"]> {
  let isWritten = true;
  let isClause = false;
}

def Attn_Scale : Attn_Real<"scale", "Finite"> {
  let isOptional = false;
  let isClause = false;
}

defvar Attn_AttentionOperandList = [
  Attn_Matrix<"query", "q", ["batch", "queries", "heads", "d"]>,
  Attn_Matrix<"key", "k", ["batch", "keys", "kv_heads", "d"]>,
  Attn_Matrix<"value", "v", ["batch", "keys", "kv_heads", "dv"]>,
  Attn_Output,
  Attn_Lse,
  Attn_Scale,
  Attn_Array<"cu_seqlens_q", "I32", ["batch + 1"]>,
  Attn_Array<"cu_seqlens_k", "I32", ["batch + 1"]>,
  Attn_Array<"seqlens_k", "I32", ["batch"]>,
  Attn_Array<"page_table", "I32", ["batch", "max_pages"]>,
  Attn_Natural<"window_left">,
  Attn_Natural<"window_right">,
  Attn_Real<"softcap", "ZeroOrPositive">,
  Attn_Array<"sinks", "F32", ["heads"]>,
  Attn_Descale<"q_descale", "descale[0]">,
  Attn_Descale<"k_descale", "descale[1]">,
  Attn_Descale<"v_descale", "descale[2]">,
  Attn_Natural<"num_splits">,
  Attn_Natural<"max_seqlen_q">,
  Attn_Natural<"max_seqlen_k">,
  Attn_Real<"dropout_p", "Probability">,
  Attn_Array<"dropout_seed", "I64", ["1"]>,
  Attn_Array<"indices", "I32", ["batch", "queries", "lists", "topk"]>,
  Attn_Companion<"q_scales", ["batch", "queries", "heads", "q_runs"]>,
  Attn_Companion<"k_scales", ["batch", "keys", "kv_heads", "k_runs"]>,
  Attn_Companion<"v_scales", ["batch", "keys", "kv_heads", "v_runs"]>,
  Attn_Companion<"k_tail", ["batch", "keys", "kv_heads", "k_tail"]>,
  Attn_Companion<"v_tail", ["batch", "keys", "kv_heads", "v_tail"]>
];

class Attn_Gradient<string name, string python, list<string> dimensions>
    : Attn_Matrix<name, python, dimensions> {
  let isWritten = true;
}

def Attn_GradLse : Attn_Array<"grad_lse", "F32", Attn_Lse.shape> {
  let isClause = false;
}

def Attn_GradSinks : Attn_Array<"grad_sinks", "F32", ["heads"]> {
  let isWritten = true;
}

// What attn.attention_backward has besides. The written ones come last.
defvar Attn_GradientOperandList = [
  Attn_Matrix<"grad_output", "grad_out", Attn_Output.shape>,
  Attn_GradLse,
  Attn_Gradient<"grad_query", "grad_q", ["batch", "queries", "heads", "d"]>,
  Attn_Gradient<"grad_key", "grad_k", ["batch", "keys", "kv_heads", "d"]>,
  Attn_Gradient<"grad_value", "grad_v", ["batch", "keys", "kv_heads", "dv"]>,
  Attn_GradSinks
];

// The parts of an op's definition that follow from a list of operands.
class Attn_Operands<list<Attn_Operand> listed> {
  list<Attn_Operand> operands = listed;

  dag arguments = !dag(ins,
      !foreach(o, listed, !if(o.isOptional, Optional<o.type>, o.type)),
      !foreach(o, listed, o.name));

  // For an `oilist`.
  string clauses = !interleave(
      !foreach(o, !filter(o, listed, o.isClause),
               "`" # o.name # "` `(` $" # o.name #
               !if(!empty(o.shape), "", " `:` type($" # o.name # ")") # " `)`"),
      " | ");

  string names = !interleave(!foreach(o, listed, o.name), ", ");

  // The entries of an array of `OperandSpec`.
  string specs = !interleave(!foreach(o, listed,
      "{\"" # o.name # "\", OperandSpec::Element::" # o.element #
      ", \"" # !interleave(o.shape, ",") # "\", OperandSpec::Range::" #
      o.range # ", " # !cast<int>(o.isWritten) # ", " #
      !cast<int>(o.isMatrix) # "}"), ",\n");

  string getters = !interleave(!foreach(i, !range(listed),
      "::mlir::Value " # listed[i].getter # "() { return getSharedOperand(" #
      i # "); }"), "\n");

  string declarations = [{
    /// The operands by name. Those that are left null are absent.
    struct Operands {
      Value }] # names # [{;
    };
    /// The caller sets the attributes and fills the regions.
    static ConcreteOpType create(OpBuilder &builder, Location location,
                                 TypeRange results, const Operands &operands);
    static ArrayRef<OperandSpec> getOperandSpecs();
  }];

  string definitions = [{
    $cppClass $cppClass::create(OpBuilder &builder, Location location,
                                TypeRange results, const Operands &operands) {
      const Value all[] = {}] #
          !interleave(!foreach(o, listed, "operands." # o.name), ", ") # [{};
      Properties properties;
      SmallVector<Value> present;
      for (auto [value, count] :
           llvm::zip_equal(all, properties.operandSegmentSizes)) {
        count = value ? 1 : 0;
        present.append(count, value);
      }
      return create(builder, location, results, present, properties, {});
    }

    ArrayRef<OperandSpec> $cppClass::getOperandSpecs() {
      static constexpr OperandSpec specs[] = {}] # specs # [{};
      return specs;
    }
  }];
}

def Attn_AttentionOperands : Attn_Operands<Attn_AttentionOperandList>;
def Attn_GradientOperands : Attn_Operands<Attn_GradientOperandList>;

#endif // ATTN_DIALECT_IR_ATTENTIONOPERANDS_TD
