// Branches on a value that all threads read from one element of shared memory.
//
// RUN: %check-correct | FileCheck %s --check-prefix=FIXED --implicit-check-not=error:
// RUN: %check-faulty | FileCheck %s --implicit-check-not=remark:

// FIXED-COUNT-7: protocol proved

// -----

// Each arm must release the slot.
// CHECK: undecided: the proof cannot rule out that role 'use' ends with a slot of 'ring'
attn.kernel @both_arms(%n: index, %x: i32) {
  %flags = attn.smem.region "flags" : !attn.smem<2 x 1x4xi32>
  %ring = attn.pipeline "ring" stages = 2
  %use = attn.role "use" warps = 4
  %send = attn.role "send" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  scf.for %step = %c0 to %n step %c1 {
    attn.on %send {
      %slot = attn.acquire %ring
      %stage = attn.stage %flags[%slot] : !attn.smem<2 x 1x4xi32>
      attn.smem.store %x, %stage[0, 0] : !attn.smem<1x4xi32>
      attn.commit %slot
    }
    attn.on %use {
      %slot = attn.wait %ring
      %stage = attn.stage %flags[%slot] : !attn.smem<2 x 1x4xi32>
      %flag = attn.smem.load %stage[0, 0] : !attn.smem<1x4xi32>
      %isSet = arith.cmpi ne, %flag, %zero : i32
      scf.if %isSet {
        attn.sync
        attn.release %slot
      } else {
        attn.release %slot // fix
      }
    }
  }
}

// -----

// Either arm is safe in every step, but the flag may change between steps.
// CHECK: undecided: the proof cannot rule out that role 'use' starts a read of 'data'
attn.kernel @changing(%n: index) {
  %flags = attn.smem.region "flags" : !attn.smem<1x4xi32>
  %data = attn.smem.region "data" : !attn.smem<1x128xi32>
  %use = attn.role "use" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  attn.on %use {
    %thread = attn.thread_id
    scf.for %step = %c0 to %n step %c1 {
      %flag = attn.smem.load %flags[0, %step] : !attn.smem<1x4xi32>
      %isSet = arith.cmpi ne, %flag, %zero : i32
      scf.if %isSet {
        attn.sync
        attn.smem.store %zero, %data[0, %thread] : !attn.smem<1x128xi32>
        attn.sync // fix
      } else {
        %first = attn.smem.load %data[0, 0] : !attn.smem<1x128xi32>
      }
    }
  }
}

// -----

// Two instances may read different flags.
// CHECK: undecided: the proof cannot rule out that role 'use' #{{[01]}} waits for ever
attn.kernel @instances() {
  %flags = attn.smem.region "flags" : !attn.smem<1x4xi32>
  %meeting = attn.named_barrier "meeting" warps = 8
  %use = attn.role "use" warps = 4 instances = 2
  %zero = arith.constant 0 : i32
  attn.on %use {
    %instance = attn.instance
    %flag = attn.smem.load %flags[0, %instance] : !attn.smem<1x4xi32>
    %isSet = arith.cmpi ne, %flag, %zero : i32
    scf.if %isSet {
      attn.named_barrier.sync %meeting
    } else {
      attn.named_barrier.sync %meeting // fix
    }
  }
}

// -----

// CHECK: undecided: only some threads of its role may reach this op
attn.kernel @own_elements() {
  %flags = attn.smem.region "flags" : !attn.smem<1x128xi32>
  %use = attn.role "use" warps = 4
  %zero = arith.constant 0 : i32
  attn.on %use {
    %column = arith.constant 5 : index // fix
    // bug: %column = attn.thread_id
    %flag = attn.smem.load %flags[0, %column] : !attn.smem<1x128xi32>
    %isSet = arith.cmpi ne, %flag, %zero : i32
    scf.if %isSet {
      attn.sync
    }
  }
}

// -----

// The threads agree only if their reads do not race.
// CHECK: refuted: role 'use' starts a read of 'flags', which races with a write
attn.kernel @racing(%x: i32) {
  %flags = attn.smem.region "flags" : !attn.smem<1x4xi32>
  %use = attn.role "use" warps = 4
  %zero = arith.constant 0 : i32
  attn.on %use {
    attn.smem.store %x, %flags[0, 0] : !attn.smem<1x4xi32>
    attn.sync // fix
    %flag = attn.smem.load %flags[0, 0] : !attn.smem<1x4xi32>
    %isSet = arith.cmpi ne, %flag, %zero : i32
    scf.if %isSet {
      attn.sync
    }
  }
}

// -----

// A branch that only accesses memory is taken to do so, and can be refuted.
// CHECK: refuted: role 'use' starts a read of 'data', which races with a write
attn.kernel @only_accesses(%x: i32) {
  %flags = attn.smem.region "flags" : !attn.smem<1x4xi32>
  %data = attn.smem.region "data" : !attn.smem<1x4xi32>
  %use = attn.role "use" warps = 4
  %zero = arith.constant 0 : i32
  attn.on %use {
    %flag = attn.smem.load %flags[0, 0] : !attn.smem<1x4xi32>
    %isSet = arith.cmpi ne, %flag, %zero : i32
    scf.if %isSet {
      attn.smem.store %x, %data[0, 0] : !attn.smem<1x4xi32>
    }
    attn.sync // fix
    %first = attn.smem.load %data[0, 0] : !attn.smem<1x4xi32>
  }
}

// -----

// What an arm computes may change from step to step too.
// CHECK: undecided: the proof cannot rule out that role 'use' starts a read of 'data'
attn.kernel @computed() {
  %flags = attn.smem.region "flags" : !attn.smem<1x4xi32>
  %data = attn.smem.region "data" : !attn.smem<1x4xi32>
  %use = attn.role "use" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0 : i32
  %false = arith.constant false
  %true = arith.constant true
  attn.on %use {
    scf.for %step = %c0 to %c2 step %c1 {
      %flag = attn.smem.load %flags[0, 0] : !attn.smem<1x4xi32>
      %isSet = arith.cmpi ne, %flag, %zero : i32
      scf.if %isSet {
        %isLater = scf.for %n = %c0 to %step step %c1 iter_args(%any = %false) -> i1 {
          %other = attn.smem.load %flags[0, 1] : !attn.smem<1x4xi32>
          scf.yield %true : i1
        }
        %isFirst = arith.xori %isLater, %true : i1
        scf.if %isFirst {
          attn.sync
          attn.smem.store %zero, %data[0, 0] : !attn.smem<1x4xi32>
          attn.sync // fix
        } else {
          %first = attn.smem.load %data[0, 0] : !attn.smem<1x4xi32>
          attn.sync
        }
      }
    }
  }
}
