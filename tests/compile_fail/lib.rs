//! Safe code cannot touch a buffer in flight: `cargo test -p stratos-compile-fail`.
//!
//! Each case is a program with one `either!(allowed or refused)` in it, and makes two doctests. With `allowed` it must
//! run, and with `refused` it must not compile. Nothing else differs, so the failure has the right cause, whatever a
//! compiler's wording. A nightly compiler also checks the error's code.
#![cfg(doctest)]

macro_rules! program {
    ($fence:expr, $choice:literal, $($body:tt)*) => {
        concat!(
            "```", $fence, "\n",
            "use stratos::*;\n",
            "macro_rules! either { ({ $($allowed:tt)* } or { $($refused:tt)* }) => { ", $choice, " } }\n",
            // On a simulated network a wait that cannot end panics, so none of these can hang.
            "let cluster = sim::Cluster::new(1, sim::Model::default())?;\n",
            "let session = cluster.session(0);\n",
            "let (flow, me) = (session.flow(0, Qos::fifo())?, session.peer(0)?);\n",
            "flow.send(me, 0, &[7_u8; 4])?;\n",
            stringify!($($body)*),
            "\nOk::<(), Error>(())\n```",
        )
    };
}

macro_rules! cases {
    ($($name:ident, $code:ident { $($body:tt)* })*) => {$(
        mod $name {
            #[doc = program!("", "$($allowed)*", $($body)*)]
            struct Allowed;

            #[doc = program!(concat!("compile_fail,", stringify!($code)), "$($refused)*", $($body)*)]
            struct Refused;
        }
    )*};
}

// Each program starts with a `session`, its `flow`, itself as `me`, and four 7s that wait to be received with tag 0.
cases! {
    an_owned_buffer_cannot_be_written_while_it_is_sent, E0382 {
        let mut buffer = vec![1_u8; 4];
        let request = flow.isend(me, 1, buffer)?;
        either!({ buffer = request.wait()?.1; } or {});
        buffer[0] = 2;
    }

    an_owned_buffer_cannot_be_read_while_it_is_received_into, E0382 {
        let mut buffer = vec![0_u8; 4];
        let request = flow.irecv(me, 0, buffer)?;
        either!({ buffer = request.wait()?.1; } or {});
        assert_eq!(buffer, [7; 4]);
    }

    forgetting_a_request_does_not_give_its_buffer_back, E0382 {
        let buffer = vec![0_u8; 4];
        std::mem::forget(flow.irecv(me, 1, either!({ buffer.clone() } or { buffer }))?);
        assert_eq!(buffer, [0; 4]);
    }

    a_local_cannot_be_lent_outside_a_scope, E0597 {
        static FOR_EVER: [u8; 4] = [1; 4];
        let local = [1_u8; 4];
        flow.isend(me, 1, either!({ &FOR_EVER } or { &local }))?;
    }

    a_request_cannot_own_an_array_since_moving_it_moves_its_bytes, E0277 {
        flow.irecv(me, 0, either!({ vec![0_u8; 4] } or { [0_u8; 4] }))?;
    }

    a_request_in_a_scope_cannot_own_an_array_either, E0277 {
        let mut buffer = [0_u8; 4];
        session.scope(|scope| scope.irecv(&flow, me, 0, either!({ &mut buffer } or { buffer })).map(drop))?;
    }

    a_scope_takes_no_vec_since_dropping_its_request_would_free_it, E0277 {
        let mut buffer = vec![0_u8; 4];
        session.scope(|scope| scope.irecv(&flow, me, 0, either!({ &mut buffer } or { buffer })).map(drop))?;
    }

    a_lent_buffer_cannot_be_read_while_it_is_received_into, E0502 {
        let mut buffer = vec![0_u8; 4];
        session.scope(|scope| {
            let request = scope.irecv(&flow, me, 0, &mut buffer)?;
            either!({ let buffer = request.wait()?.1; } or {});
            assert_eq!(buffer[0], 7);
            Ok(())
        })?;
    }

    a_lent_buffer_can_be_read_but_not_written_while_it_is_sent, E0502 {
        let mut buffer = vec![1_u8; 4];
        let buffer = &mut buffer;
        session.scope(|scope| {
            scope.isend(&flow, me, 1, &*buffer)?;
            either!({ assert_eq!(buffer[0], 1); } or { buffer[0] = 2; });
            Ok(())
        })?;
    }

    a_lent_buffer_cannot_be_dropped, E0505 {
        let buffer = vec![1_u8; 4];
        let request = session.scope(|scope| scope.isend(&flow, me, 1, &buffer))?;
        either!({ drop(request); drop(buffer); } or { drop(buffer); drop(request); });
    }

    a_lent_buffer_cannot_be_dropped_inside_its_scope, E0505 {
        let buffer = vec![1_u8; 4];
        session.scope(|scope| {
            scope.isend(&flow, me, 1, &buffer)?;
            either!({} or { drop(buffer); });
            Ok(())
        })?;
    }

    a_buffer_cannot_be_lent_to_two_receives, E0499 {
        let (mut buffer, mut other) = ([0_u8; 4], [0_u8; 4]);
        flow.send(me, 0, &[8_u8; 4])?;
        session.scope(|scope| {
            scope.irecv(&flow, me, 0, &mut buffer)?;
            scope.irecv(&flow, me, 0, either!({ &mut other } or { &mut buffer }))?;
            Ok(())
        })?;
    }

    a_lent_buffer_must_outlive_its_scope, E0597 {
        let mut outer = [0_u8; 4];
        session.scope(|scope| {
            let mut inner = [0_u8; 4];
            scope.irecv(&flow, me, 0, either!({ &mut outer } or { &mut inner }))?;
            Ok(())
        })?;
    }

    forgetting_a_request_does_not_end_its_loan, E0499 {
        let mut buffer = vec![0_u8; 4];
        session.scope(|scope| {
            std::mem::forget(scope.irecv(&flow, me, 0, &mut buffer)?);
            either!({} or { buffer.clear(); });
            Ok(())
        })?;
        assert_eq!(buffer, [7; 4]);
    }

    a_request_that_leaves_its_scope_is_over_and_keeps_its_borrow, E0502 {
        let mut buffer = vec![0_u8; 4];
        let mut request = session.scope(|scope| scope.irecv(&flow, me, 0, &mut buffer))?;
        either!({} or { assert_eq!(buffer[0], 7); });
        assert!(request.test());
        drop(request);
        assert_eq!(buffer, [7; 4]);
    }

    a_request_on_a_lent_buffer_takes_no_callback_that_could_run_after_the_scope, E0597 {
        let buffer = [1_u8; 4];
        session.scope(|scope| {
            let request = scope.isend(&flow, me, 1, &buffer)?;
            either!({ drop(request); } or { request.then(|_| {}); });
            Ok(())
        })?;
    }

    a_scope_cannot_be_used_after_its_end, E0521 {
        let mut kept = None;
        session.scope(|scope| {
            kept = Some(either!({ format!("{scope:?}") } or { scope }));
            Ok(())
        })?;
    }

    a_claimed_message_borrows_its_buffer_like_any_receive, E0502 {
        let mut buffer = vec![0_u8; 4];
        session.scope(|scope| {
            let request = scope.irecv_claimed(flow.claim(me, 0)?, &mut buffer)?;
            either!({ let buffer = request.wait()?.1; } or {});
            assert_eq!(buffer[0], 7);
            Ok(())
        })?;
    }

    segments_borrow_the_buffers_that_they_pick_from, E0502 {
        let (mut head, mut matrix) = (0_u16, vec![0_u8; 4]);
        session.scope(|scope| {
            scope.irecv(&flow, me, 0, (&mut head, Strided::new(&mut matrix, 0, 2, 2)?))?;
            either!({} or { assert_eq!(matrix[0], 7); });
            Ok(())
        })?;
        assert_eq!(matrix, [7, 0, 7, 0]);
    }

    a_collective_s_owned_buffer_cannot_be_used_while_it_is_under_way, E0382 {
        let mut buffer = vec![1_u8; 4];
        let request = Group::all(&flow)?.allreduce_in_place(buffer, Op::sum()).start()?;
        either!({ buffer = request.wait()?.1; } or {});
        buffer[0] = 2;
    }

    a_collective_cannot_be_started_on_a_borrow, E0597 {
        let (group, mut buffer) = (Group::all(&flow)?, vec![1_u8; 4]);
        let collective = group.broadcast(0, &mut buffer);
        either!({ collective.run()?; } or { collective.start()?; });
    }

    a_collective_cannot_be_started_on_a_borrowed_input, E0597 {
        let (group, input) = (Group::all(&flow)?, vec![1_u8; 4]);
        group.allgather(either!({ input.clone() } or { &input }), vec![0_u8; 4]).start()?;
    }

    a_collective_cannot_be_started_on_an_array, E0277 {
        let group = Group::all(&flow)?;
        let collective = group.allreduce(vec![1_u8; 4], [0_u8; 4], Op::sum());
        either!({ collective.run()?; } or { collective.start()?; });
    }

    a_scope_cannot_start_a_collective_on_an_array, E0277 {
        let (group, mut array) = (Group::all(&flow)?, [1_u8; 4]);
        session.scope(|scope| scope.start(group.broadcast(0, either!({ &mut array } or { array }))).map(drop))?;
    }

    a_collective_s_input_cannot_be_written_until_its_scope_ends, E0506 {
        let (group, mut input, mut output) = (Group::all(&flow)?, [1_u8; 4], [0_u8; 4]);
        session.scope(|scope| {
            scope.start(group.allreduce(&input, &mut output, Op::sum()))?;
            either!({} or { input[0] = 2; });
            Ok(())
        })?;
        input[0] = 2;
    }

    a_collective_s_output_cannot_be_read_until_its_scope_ends, E0503 {
        let (group, mut output) = (Group::all(&flow)?, [0_u8; 4]);
        session.scope(|scope| {
            std::mem::forget(scope.start(group.allgather(&[1_u8; 4], &mut output))?);
            either!({} or { let _early = output[0]; });
            Ok(())
        })?;
        assert_eq!(output, [1; 4]);
    }

    a_collective_s_buffer_cannot_be_freed_inside_its_scope, E0597 {
        let (group, mut outer) = (Group::all(&flow)?, vec![1_u8; 4]);
        session.scope(|scope| {
            let mut inner = vec![1_u8; 4];
            scope.start(group.broadcast(0, either!({ &mut outer } or { &mut inner }))).map(drop)
        })?;
    }

    a_collective_s_input_and_output_cannot_overlap, E0502 {
        let (group, other, mut buffer) = (Group::all(&flow)?, [1_u8; 4], [0_u8; 4]);
        group.allreduce(either!({ &other } or { &buffer }), &mut buffer, Op::sum()).run()?;
    }

    a_collective_cannot_write_through_a_shared_reference, E0277 {
        let (group, mut buffer) = (Group::all(&flow)?, [0_u8; 4]);
        group.broadcast(0, either!({ &mut buffer } or { &buffer })).run()?;
    }

    an_operation_cannot_borrow, E0373 {
        let bias = 1_u8;
        let _op = either!({ Op::new(move |a: u8, b| a + b + bias) } or { Op::new(|a: u8, b| a + b + bias) });
    }

    an_operation_has_the_type_of_the_elements, E0308 {
        let (group, mut buffer) = (Group::all(&flow)?, [0_u8; 4]);
        group.allreduce_in_place(&mut buffer, either!({ Op::<u8>::sum() } or { Op::<u32>::sum() })).run()?;
    }

    pointers_are_not_plain_data, E0277 {
        flow.send(me, 1, either!({ &[1_usize, 2] } or { &[Box::new(1_usize), Box::new(2)] }))?;
    }

    a_type_with_invalid_bit_patterns_cannot_be_received, E0277 {
        flow.recv(me, 0, either!({ &mut [0_u8; 4] } or { &mut [false; 4] }))?;
    }

    a_string_cannot_be_received_into, E0277 {
        let mut text = String::from("four");
        flow.recv(me, 0, either!({ &mut text.into_bytes() } or { &mut text }))?;
    }

    shared_bytes_cannot_be_received_into, E0277 {
        let buffer = BytesMut::zeroed(4);
        flow.irecv(me, 0, either!({ buffer } or { buffer.freeze() }))?;
    }

    a_program_cannot_declare_that_its_own_type_stays_put, E0277 {
        struct Inline([u8; 4]);
        either!({} or { impl Owned for Inline {} });
    }
}
