//! What PyTorch's next kernel reads and writes, for `--races`. Its CUDA library asks its core for each address.

use crate::inside::interpose::{Real, after};
use crate::inside::races;
use crate::inside::races::device::{self, Extent, Mode, Operand};

after!(iterator_operand = "_ZNK2at18TensorIteratorBase8data_ptrEl", on_iterator_operand);

macro_rules! pointers {
    ($($name:ident = $symbol:literal, $mode:ident;)*) => {$(
        after!($name = $symbol, |_, _, address| {
            if races::enabled() {
                device::note(Operand::pointer(address, Mode::$mode));
            }
        });
    )*};
}

pointers! {
    float_input = "_ZNK2at10TensorBase14const_data_ptrIfLi0EEEPKT_v", Read;
    double_input = "_ZNK2at10TensorBase14const_data_ptrIdLi0EEEPKT_v", Read;
    half_input = "_ZNK2at10TensorBase14const_data_ptrIN3c104HalfELi0EEEPKT_v", Read;
    bfloat_input = "_ZNK2at10TensorBase14const_data_ptrIN3c108BFloat16ELi0EEEPKT_v", Read;
    float_output = "_ZNK2at10TensorBase16mutable_data_ptrIfEEPT_v", Unknown;
    double_output = "_ZNK2at10TensorBase16mutable_data_ptrIdEEPT_v", Unknown;
    half_output = "_ZNK2at10TensorBase16mutable_data_ptrIN3c104HalfEEEPT_v", Unknown;
    bfloat_output = "_ZNK2at10TensorBase16mutable_data_ptrIN3c108BFloat16EEEPT_v", Unknown;
}

/// An iterator's first operand is its output. Only a contiguous one is sure to touch the elements that it counts.
fn on_iterator_operand(iterator: u64, index: u64, address: u64) {
    static IS_CONTIGUOUS: Real = Real::new("_ZNK2at18TensorIteratorBase13is_contiguousEv\0");
    static COUNT: Real = Real::new("_ZNK2at18TensorIteratorBase5numelEv\0");
    if !races::enabled() {
        return;
    }
    // SAFETY: both are methods of the iterator that take nothing and give an integer.
    let ask = |method: &Real| unsafe {
        Some(std::mem::transmute::<usize, extern "C" fn(u64) -> u64>(method.find()?)(iterator))
    };
    let count = ask(&IS_CONTIGUOUS).filter(|&answer| answer as u8 != 0).and_then(|_| ask(&COUNT));
    let mode = if index == 0 { Mode::Write } else { Mode::Read };
    device::note(match count {
        Some(count) => Operand { span: (address, address.saturating_add(count)), mode, extent: Extent::Elements },
        None => Operand::pointer(address, mode),
    });
}
