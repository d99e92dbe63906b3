import unittest

import invoice


class InvoiceTest(unittest.TestCase):
    def test_an_empty_invoice_has_no_subtotal(self):
        self.assertEqual(invoice.subtotal([]), 0)

    def test_a_line_costs_its_price_times_its_quantity(self):
        self.assertEqual(invoice.subtotal([(250, 3)]), 750)

    def test_lines_add_up(self):
        self.assertEqual(invoice.subtotal([(250, 3), (1000, 1)]), 1750)

    def test_a_coupon_is_taken_off(self):
        self.assertEqual(invoice.discounted(2000, 500), 1500)

    def test_a_large_coupon_pays_nothing_out(self):
        self.assertEqual(invoice.discounted(300, 500), 0)

    def test_small_orders_pay_for_shipping(self):
        self.assertEqual(invoice.shipping(4999), 499)

    def test_shipping_is_free_at_the_threshold(self):
        self.assertEqual(invoice.shipping(invoice.FREE_SHIPPING_FROM), 0)

    def test_shipping_is_free_above_the_threshold(self):
        self.assertEqual(invoice.shipping(9000), 0)

    def test_the_total_includes_the_coupon_and_shipping(self):
        self.assertEqual(invoice.total([(1000, 2)], coupon=500), 1999)

    def test_an_old_unpaid_invoice_is_overdue(self):
        self.assertTrue(invoice.is_overdue(31, paid=False))

    def test_a_recent_invoice_is_not_overdue(self):
        self.assertFalse(invoice.is_overdue(30, paid=False))

    def test_a_paid_invoice_is_never_overdue(self):
        self.assertFalse(invoice.is_overdue(90, paid=True))
