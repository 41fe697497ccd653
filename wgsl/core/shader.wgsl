{#
The frame around every library kernel. The kernel's template defines `fn run(group: u32, thread: u32)`, and for
operands labelled as in ops/lowering/operands.py it can use:

  Offsets, origin()      an element offset for each array, and those of the first elements
  along_m(at, index)     the offsets moved `index` steps along the shared label m, whose size is p.m
  p.x_H, p.x_size_H      the stride and size of array x along its own label H
  load_x(offset)         one element of array x, or four if the launch gave x lanes
  read_x(at)             the same for any operand, a whole expression too
  emit_out(at, result)   the result, or four, through the epilogue of sink `out` and into memory
  p.name                 a run-time parameter, always u32: i32(p.name) if signed, from_bits(p.name) if a float
  report_fault(v, limit) has the host raise the launch's fault, for the int64 v
  type | lanes           in a template, the type of four elements; index it with [], since it may be an array

A kernel that sets `in_teams` is given the subgroup size as a third argument; see core/teams.wgsl.
Functions and parameters that nothing uses are dropped. For that, a function is one line or ends with `}` in column 1.
#}
{% if native_half %}
enable f16;

{% endif %}
{% import kernel as body with context %}
{% set is_told_size = body.in_teams is defined and subgroup_size > 1 %}
{{ body }}

@compute @workgroup_size({{ threads }})
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32{{ ", @builtin(subgroup_size) subgroup_size: u32" if is_told_size }}) {
    // One axis of a grid holds at most 65,535 workgroups, so long grids are folded in two.
    let group = id.y * p.grid_columns + id.x;
    if group < p.groups {
        run(group, thread{{ ", subgroup_size" if is_told_size else ", 1u" if body.in_teams is defined }});
    }
}

{% include "core/indexing.wgsl" %}

{% include "core/storage.wgsl" %}

{% if reports %}
{% include "core/faults.wgsl" %}

{% endif %}
{% include "core/expressions.wgsl" %}

{% include "core/math.wgsl" %}
