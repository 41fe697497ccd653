// What the host raises at its next read. All zeros, until the first thread to find a fault takes it.
struct FaultRecord { is_taken: atomic<u32>, check: u32, value: vec2<u32>, limit: u32 }
@group(0) @binding({{ accesses | map(attribute="binding") | max + 1 }}) var<storage, read_write> fault_record: FaultRecord;

fn report_fault(value: vec2<u32>, limit: u32) {
    if atomicExchange(&fault_record.is_taken, 1u) == 0u {
        fault_record.check = p.fault;
        fault_record.value = value;
        fault_record.limit = limit;
    }
}
